"""Everything that `grade` writes for people, once the grades have been computed.

Start at `results.export_results`, which calls the writers in turn.

| output | is written by | its columns are in |
| --- | --- | --- |
| grades.csv | `tables` | `tables.grade_columns` |
| totals.csv and exercises.csv | `tables` | the function that writes each |
| changes.csv | `changes` | `changes.append_to_log` |
| feedback/ | `feedback` | |
| returns/, the feedback as zips for an LMS | `feedback_zips` | |
| lms-grades.csv and lms-remarks.csv | `lms_file/` | |
| lesson.html | `lesson` | templates/statistics.html |
| report.html | `report` | `report_tables` |
| the lines that `grade` prints | `summary` | |

`notices` finds the warnings for the report and the summary. `class_statistics` counts the scores
and the mistakes for the report and the lesson page. The pages' templates are in grading/templates/.
"""
