"""One module per document format. Each defines a FileFormat record that `corpuskit.inputs.formats` registers."""
