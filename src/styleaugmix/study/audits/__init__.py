"""The parts of an audit: what is audited, the styles, and one examiner for each kind of model."""
