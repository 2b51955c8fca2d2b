"""The page of `evqa review` and `evqa demo`.

The browser holds the form of one result, and sends all of it with each request, so what is saved is what was on the
screen. `forms` turns records into forms and back, `queue` keeps their order and state, `saved` is the output file, and
`server` joins them to the scripts in `static`.
"""
