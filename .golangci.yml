version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - lll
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
      exclude-functions:
        # They run when there is already an error to return, or nothing to remove.
        - (*github.com/atomicfile/atomicfile.replacement).discard
        - (*github.com/atomicfile/atomicfile/internal/entry.Temp).Discard
        # As the preset has it for Close.
        - golang.org/x/sys/windows.CloseHandle
    lll:
      line-length: 140
    revive:
      enable-default-rules: true
      rules:
        - name: indent-error-flow
        - name: superfluous-else
    testifylint:
      disable:
        - encoded-compare # the bytes matter, not only the value
        - require-error # goroutines and callbacks must use assert
  exclusions:
    presets: [std-error-handling]
    rules:
      # System calls return bare codes.
      - path: internal/disk/
        linters: [errorlint]
      # The portable back end keeps no metadata beyond the mode.
      - path: internal/disk/
        text: extra is unused
        linters: [unused]
      # It always releases.
      - source: defer unlock\(\)
        linters: [errcheck]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
