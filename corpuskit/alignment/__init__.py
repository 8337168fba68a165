"""File pairing, the time map between two subtitle files, and sentence alignment with a CRF."""
