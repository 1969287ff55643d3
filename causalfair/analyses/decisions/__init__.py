"""From predictions to decisions: allocation principles, and models of statistical discrimination."""
