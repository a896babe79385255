"""Where and when: from a study file, through a plan and Ray, to a result folder."""

__all__: list[str] = []
