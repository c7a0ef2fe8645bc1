"""MySQL and MariaDB, one file of tests per topic."""
