version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unparam
    - usetesting
  settings:
    errcheck:
      # What a close could report, a sync or Seal has reported already.
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (*io.PipeWriter).Close
        - golang.org/x/sys/unix.Close
        - golang.org/x/sys/windows.CloseHandle
    testifylint:
      disable:
        - require-error # goroutines and callbacks must use assert
  exclusions:
    presets: [std-error-handling]
    rules:
      # System calls return bare codes.
      - path: internal/disk/
        linters: [errorlint]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
