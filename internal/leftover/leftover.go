// Package leftover finds what writers have left in a directory, and removes
// what holds nothing saved. It owns the one listing that Recover and Clear
// share, and collects their report and their errors.
package leftover

import (
	"errors"
	"io/fs"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/names"
)

// An Entry is a leftover.
type Entry struct {
	Name names.Name
	Type fs.FileMode
}

// A Report has the fields of the one that package atomicfile documents.
type Report struct {
	Promoted, Removed, Kept, Busy []string
}

// A Pass is one call's work on leftovers.
type Pass struct {
	Call   *entry.Call
	Dry    bool // report, but change nothing
	Report Report

	parser names.Parser
	errs   []error
}

// NewPass starts a pass that knows the patterns in c's options.
func NewPass(c *entry.Call) (*Pass, error) {
	parser, err := names.NewParser(c.Opts.Backups, c.Opts.Temps)
	return &Pass{Call: c, parser: parser}, err
}

// Fail records an error, unless it is nil, under the given path.
func (p *Pass) Fail(path string, err error) {
	if err != nil {
		p.errs = append(p.errs, p.Call.For(path).Fail(err))
	}
}

// Err returns the errors so far, joined.
func (p *Pass) Err() error { return errors.Join(p.errs...) }

// Record adds an entry of d to one of the report's lists, and logs the step.
func (p *Pass) Record(list *[]string, step string, d entry.Dir, name string) {
	*list = append(*list, d.Join(name))
	p.Call.Log(step, name)
}

// Scan lists d. It returns the leftovers, and shows each other entry to ordinary.
func (p *Pass) Scan(d entry.Dir, ordinary func(disk.Entry)) ([]Entry, error) {
	var found []Entry
	for e, err := range d.Raw.List() {
		if err != nil {
			return nil, err
		}
		if name := p.parser.Parse(e.Name); fits(name.Kind, e.Type) {
			found = append(found, Entry{name, e.Type})
		} else {
			ordinary(e)
		}
	}
	return found, nil
}

// fits reports whether a leftover of this kind can have this type. A directory
// that merely has the name of a temp is somebody's own.
func fits(kind names.Kind, mode fs.FileMode) bool {
	switch kind {
	case names.Ordinary:
		return false
	case names.Retired:
		return true
	case names.Temp, names.Backup:
		return mode.IsRegular() || mode&fs.ModeSymlink != 0
	}
	return mode.IsRegular()
}
