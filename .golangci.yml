version: "2"
linters:
  enable: [bodyclose, errorlint, exhaustive, gocritic, intrange, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    errcheck:
      exclude-functions: [golang.org/x/sys/unix.Close]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Stat.Dev and others differ in width between architectures.
      - {path: internal/proc/files.go, linters: [unconvert]}
formatters:
  enable: [gofmt]
