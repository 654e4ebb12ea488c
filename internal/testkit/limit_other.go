//go:build !unix

package testkit

// LimitDescriptors does nothing: this system has no such limit.
func LimitDescriptors(uint16) error { return nil }
