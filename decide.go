package atomicfile

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/names"
)

// A condition is Recover's verdict on a file's content.
type condition int

const (
	missing condition = iota
	sound
	damaged // as by a crash
	unclear // unreadable, too large, a typo
)

// An exhibit is a file that Recover has judged.
type exhibit struct {
	names.Name
	info      disk.Info
	condition condition
	digest    [sha256.Size]byte // zero if the content was not read
}

// A scene is all that Recover knows of one target.
type scene struct {
	target    exhibit
	backups   []exhibit // the two-rename writer's
	temps     []exhibit // and its .new_ files
	spares    []exhibit // those of WithBackups
	validated bool      // by WithValidator
	busy      bool      // someone else holds a lock
}

// An action is one kind of thing that Recover does to a file.
type action int

const (
	leave    action = iota // where it lies, as Kept
	skip                   // as Busy
	mark                   // a backup as unfinished
	keep                   // under a name that Recover never touches
	setAside               // keep the target, if it is still the one judged
	promote                // move it to the target's name
	lend                   // link it to the target's name
	discard
	syncFile
	syncDir
)

type step struct {
	action action
	exhibit
}

// decide is Recover's decision table. It returns the steps to take, in an
// order that is safe to stop, by an error, a kill or a power cut, at any point.
func decide(s scene) (steps []step) {
	do := func(a action, files ...exhibit) {
		for _, f := range files {
			steps = append(steps, step{a, f})
		}
	}
	target, backups := s.target, s.backups
	lost := target.condition == missing || target.condition == damaged
	spares := s.spares
	if target.condition != missing && (!lost || !s.validated) {
		spares = nil
	}
	best, found := newestSound(backups, func(b exhibit) int64 { return b.Time })
	if !found {
		best, found = newestSound(spares, func(b exhibit) int64 { return b.info.ModTime.UnixNano() })
	}

	// A save over a damaged target would make its backup look superseded. One
	// could come before we are done, if we are killed or the locks are held.
	if found && target.condition == damaged && best.Kind == names.Backup && !s.unfinished(best) {
		marker := exhibit{Name: names.Name{Base: names.Marker(target.Base, best.Time), Time: best.Time}}
		s.temps = append(slices.Clone(s.temps), marker)
		do(mark, marker)
		do(syncDir, target)
	}

	switch {
	case s.busy:
		if found && target.condition == missing {
			do(syncFile, best)
			do(lend, best)
			do(syncDir, target)
		}
		do(skip, slices.Concat(backups, spares, s.temps)...)
		return steps

	case lost && found:
		do(syncFile, best)
		if target.condition == damaged {
			do(setAside, target)
			do(syncDir, target)
		}
		backups = nil
		for _, b := range s.backups {
			if b.condition != sound {
				do(keep, b)
			} else if b.Base != best.Base {
				backups = append(backups, b)
			}
		}
		do(promote, best)
		target.digest = best.digest

	case target.condition == missing && len(backups) == 0:
		do(leave, spares...)

	case target.condition == sound && len(backups)+len(s.temps) > 0:
		do(syncFile, target) // since its writer did not

	case target.condition != sound:
		do(leave, slices.Concat(backups, spares, s.temps)...)
		return steps

	default:
		return nil
	}

	do(syncDir, target)
	for _, b := range backups {
		if b.digest == target.digest || b.condition == sound && !s.unfinished(b) {
			do(discard, b)
		} else {
			do(keep, b)
		}
	}
	if len(backups) > 0 {
		do(syncDir, target) // the temps are what marks a backup as unfinished
	}
	do(discard, s.temps...)
	return steps
}

// unfinished reports whether the save that made a backup may never have ended.
// Any target was then started afresh, and the backup may hold the history.
func (s scene) unfinished(backup exhibit) bool {
	return slices.ContainsFunc(s.temps, func(temp exhibit) bool { return temp.Time <= backup.Time })
}

func newestSound(files []exhibit, time func(exhibit) int64) (best exhibit, found bool) {
	for _, f := range files {
		if f.condition == sound && (!found || cmp.Or(cmp.Compare(time(f), time(best)), cmp.Compare(f.Base, best.Base)) > 0) {
			best, found = f, true
		}
	}
	return best, found
}
