package tree

import (
	"cmp"
	"fmt"
	"path"

	"github.com/atomicfile/atomicfile/internal/batch"
	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
)

// A syncer makes a tree durable, with many syncs at once.
type syncer struct {
	top      entry.Dir
	pipeline batch.Pipeline
	todo     []string // directories, by their paths from the top, so that depth costs no descriptors
	err      error    // the first
}

// syncBelow syncs every file and directory below top. It follows no link.
func syncBelow(top entry.Dir) error {
	if top.Call.Opts.NoSync {
		return top.Call.Ctx.Err()
	}
	s := &syncer{top: top, todo: []string{"."}}
	defer s.pipeline.Drain() // if the logger panics
	for len(s.todo) > 0 && s.err == nil {
		last := len(s.todo) - 1
		dir := s.todo[last]
		s.todo = s.todo[:last]
		s.note(dir, s.visit(dir))
	}
	s.pipeline.Drain()
	return cmp.Or(top.Call.Ctx.Err(), s.err)
}

func (s *syncer) note(name string, err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("syncing %s: %w", name, err)
	}
}

// visit starts the syncs of a directory's entries.
func (s *syncer) visit(dir string) error {
	d, err := s.top.OpenDir(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	for e, err := range d.Raw.List() {
		if err := cmp.Or(err, s.err, d.Call.Ctx.Err()); err != nil {
			return err
		}
		name := path.Join(dir, e.Name)
		done := func(err error) { s.note(name, err) }
		switch {
		case e.Type.IsDir():
			s.todo = append(s.todo, name)
			s.pipeline.Add(batch.Staged{WriteBack: func() {}, Finish: func() error { return s.syncDir(name) }}, done)
		case e.Type.IsRegular():
			f, err := d.Open(e.Name, disk.Flush)
			if err != nil {
				done(err)
				continue
			}
			s.pipeline.Add(batch.Staged{WriteBack: f.WriteBack, Finish: func() error {
				defer f.Close()
				return d.Call.SyncFile(f, name)
			}}, done)
		}
	}
	return nil
}

func (s *syncer) syncDir(name string) error {
	d, err := s.top.OpenDir(name)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync(name)
}
