"""An object's sensitive values, from the rules, the user's word and what records remember."""
