"""Planning turns a study into its models and cells, each with an identity and an estimate of its time."""
