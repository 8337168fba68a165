"""One module per bitext format. Each defines the FileFormat records that `corpuskit.inputs.formats` registers."""
