"""Text, tables, charts and exports of results, shared by the dashboard, the report and the command line."""
