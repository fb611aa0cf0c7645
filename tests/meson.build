# Unit tests exist in sanitized builds only, so that other builds need no cmocka. End-to-end tests
# are started by e2e/run.
if get_option('fuzz')
  subdir('fuzz')
elif is_sanitized and not get_option('sanitizer_log')
  subdir('fuzz')
  subdir('unit')
endif
