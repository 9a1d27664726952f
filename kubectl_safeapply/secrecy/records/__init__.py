"""The record, and the envelope that can keep its values encrypted."""
