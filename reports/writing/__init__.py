"""What every report is written with: the writer, its wording and its charts. No Django."""
