# End-to-end tests are started by e2e/run.
