"""The record of how trials were read: the column for each role, and the rows dropped for each cause."""

from dataclasses import dataclass, field

FILTER_CAUSE = "excluded by --where"
MISSING_CAUSE_PREFIX = "missing "
MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class ReadSummary:
    """How trials were read from their files. The defaults describe trials that were given as arrays.

    Attributes:
        input_name: The name of the input in error messages.
        file_count: The number of files.
        columns: For each role, the column's name, or its number if it has no name.
        unused_columns: The names of the columns that have no role.
        dropped_counts: For each cause, the number of rows. A row counts once, under its first cause.
        period: The full circle in the unit of the files' angles, or None for accuracy data.
    """

    input_name: str = "the trials"
    file_count: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)
    dropped_counts: dict[str, int] = field(default_factory=dict)
    period: float | None = None

    @property
    def missing_count(self) -> int:
        """The number of rows with a missing value."""
        return sum(count for cause, count in self.dropped_counts.items() if cause.startswith(MISSING_CAUSE_PREFIX))

    @property
    def filtered_count(self) -> int:
        """The number of rows that `where` excluded."""
        return self.dropped_counts.get(FILTER_CAUSE, 0)

    def build_table(self) -> list[list[str]]:
        """Return rows of a label and a value. There are none if the trials did not come from a file."""
        if not self.file_count:
            return []
        default_subject = "the file's name" if self.file_count > 1 else "no column: all trials are one subject's"
        sources = {"subject": default_subject} | {role: f"column {name!r}" for role, name in self.columns.items()}
        rows = [["files", f"{self.file_count:,}"]]
        rows += [[role, source] for role, source in sources.items()]
        if self.period is not None:
            rows.append(["full circle", f"{self.period:.5g}"])
        if self.unused_columns:
            ellipsis = ", ..." if len(self.unused_columns) > MAX_LISTED_NAMES else ""
            rows.append(["unused columns", ", ".join(map(repr, self.unused_columns[:MAX_LISTED_NAMES])) + ellipsis])
        causes = ", ".join(f"{count:,} ({cause})" for cause, count in self.dropped_counts.items())
        return [*rows, ["rows dropped", causes or "0"]]
