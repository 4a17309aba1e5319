"""What svmrs knows about the steps that come before it in a pipeline."""
