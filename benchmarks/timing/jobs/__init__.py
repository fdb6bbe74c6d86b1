"""Each module has a `JOB`. It imports libraries inside its functions, so that a contender pays only for its own."""
