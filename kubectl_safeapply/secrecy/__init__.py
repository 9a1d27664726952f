"""Pure: what is sensitive, masking, the record, the envelope and safe messages."""
