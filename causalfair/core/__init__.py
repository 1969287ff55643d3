"""What every layer uses: errors, keywords, intervals, verdicts, results and their wording."""
