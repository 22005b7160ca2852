"""What a study is, and how it becomes a design, an Inspect task and a member of a suite."""
