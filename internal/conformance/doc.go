// Package conformance holds one test of the whole API, to be pointed at any directory:
//
//	go test github.com/atomicfile/atomicfile/internal/conformance -v -dir /mnt/share
//
// The test works in a folder of its own there, and removes it. It prints what the filesystem supports, and checks that
// each call either keeps its promise or says that it cannot. If the same directory is mounted a second time, give that
// path as -dir2, and half of the work comes from there. Both paths must be absolute.
//
// It uses only the standard library, so that it runs from any module that requires this one.
package conformance
