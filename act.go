package atomicfile

import (
	"cmp"
	"crypto/sha256"
	"io/fs"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/names"
)

// do takes one of decide's steps, unless the run is dry, and reports it.
func (p *repair) do(s step) (err error) {
	result := s.Base // the name that the file has afterwards
	switch s.action {
	case promote, lend:
		result = p.t.base
	case keep, setAside:
		if !s.info.Mode.IsRegular() {
			s.action = leave
		} else if result, err = p.keptName(s.exhibit); err != nil {
			return err
		}
	}
	if !p.dry {
		if err = p.apply(s, result); is(err, fs.ErrExist, fs.ErrNotExist) {
			return errChanged
		} else if ignore(err, ErrNotDurable) != nil {
			return err
		}
	}
	switch s.action {
	case promote, lend:
		p.record(&p.report.Promoted, "promoted", result)
	case keep, setAside, leave:
		p.record(&p.report.Kept, "kept", result)
	case skip:
		p.record(&p.report.Busy, "busy", result)
	case mark:
		p.log("marked", result)
	case discard:
		if s.Kind != names.Ordinary { // not our own marker
			p.record(&p.report.Removed, "deleted", result)
		}
	}
	return err
}

func (p *repair) record(list *[]string, step, name string) {
	*list = append(*list, p.t.join(name))
	p.log(step, name)
}

func (p *repair) apply(s step, result string) error {
	t := p.t
	switch s.action {
	case mark:
		f, err := t.open(s.Base, disk.Create)
		if err != nil {
			return err
		}
		return f.Close()
	case keep:
		return t.rename(s.Base, result)
	case setAside:
		return p.setAside(s.exhibit, result)
	case promote:
		return t.moveNew(s.Base, result)
	case lend:
		return t.link(s.Base, result)
	case discard:
		return t.remove(s.Base)
	case syncFile:
		f, err := t.open(s.Base, disk.ReadSync)
		if err != nil {
			return err
		}
		defer f.Close()
		return t.flush(f, "file synced", s.Base)
	case syncDir:
		return t.sync(s.Base)
	}
	return nil
}

// keptName returns a free name to keep e under. Its digits come from e's
// modification time, not from chance, so that Inspect and Recover agree.
func (p *repair) keptName(e exhibit) (string, error) {
	p.nextKept = max(p.nextKept, e.info.ModTime.UnixMilli())
	for {
		name := names.KeptAs(p.t.base, p.nextKept)
		p.nextKept++
		if _, err := p.t.lstat(name); err != nil {
			return name, ignore(err, fs.ErrNotExist)
		}
	}
}

// setAside keeps the damaged target. A WriteFile takes no lock, so at any
// moment the target may become a good one, which must then stay or go back.
func (p *repair) setAside(judged exhibit, kept string) error {
	t := p.t
	if now, err := t.lstat(t.base); err != nil {
		return err
	} else if now.ID != judged.info.ID || !now.ModTime.Equal(judged.info.ModTime) {
		return errChanged
	}
	if err := t.rename(t.base, kept); err != nil {
		return err
	}
	data, err := t.read(kept, sizeLimit)
	if err == nil && sha256.Sum256(data) == judged.digest {
		return nil
	}
	if err := t.moveNew(kept, t.base); err != nil {
		p.record(&p.report.Kept, "kept", kept)
		return err
	}
	return cmp.Or(err, t.sync(t.base), errChanged)
}

// moveNew renames an entry that may be the only copy to a name that is free.
func (d dir) moveNew(from, to string) error {
	linked, err := d.claim(from, to)
	if err != nil || !linked {
		return err
	} else if err := d.sync(to); err != nil {
		return because(ErrNotDurable, err)
	}
	return d.remove(from)
}
