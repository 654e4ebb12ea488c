module github.com/atomicfile/atomicfile

go 1.25.0

require (
	github.com/google/renameio/v2 v2.0.2
	golang.org/x/sys v0.47.0
)
