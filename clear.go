package atomicfile

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/atomicfile/atomicfile/internal/names"
)

// Clear removes each entry of dir whose base name keep does not claim, as
// [RemoveAll] does. A nil keep claims none, and a missing dir is not an error.
//
// Each entry goes under its own [Lock], so to protect one, hold [RLock] on it
// (with [NoFollow] for a symbolic link). Entries in use do not hold up the
// others, and are waited for until ctx ends. Concurrent calls each apply their
// own keep. A failed entry does not stop the rest; the errors come back joined.
//
// Live locks and temps stay. Whatever [Recover] recognises as belonging to a
// name, such as a backup, shares that name's fate: keep is asked only about
// the name.
func Clear(ctx context.Context, dir string, keep func(name string) bool, opts ...Option) error {
	r, err := newRecovery(newCall(ctx, "clear", dir, opts))
	if err != nil {
		return err
	}
	d, err := r.openTop()
	if r.absent(err) {
		return nil
	} else if err != nil {
		return r.fail(err)
	}
	defer d.Close()
	families, ours, err := r.families(d, keep)
	if err != nil {
		return r.fail(err)
	}

	var retired []string
	var waits sync.WaitGroup
	late := make([]error, len(families))
	for i, f := range families {
		if ctx.Err() != nil {
			r.note(d, f.base, ctx.Err())
			break
		}
		l, err := f.tryLock()
		if is(err, ErrLocked) {
			waits.Go(func() { late[i] = r.failAt(d.join(f.base), f.removeOnceFree()) })
			continue
		} else if err == nil {
			retired, err = f.retireAll(retired, l)
		}
		r.note(d, f.base, err)
	}
	r.errs = append(r.errs, r.fail(d.purge(retired)))
	r.sweep(d, ours)
	waits.Wait()
	return errors.Join(append(r.errs, late...)...)
}

// A family is a name with the leftovers that belong to it.
type family struct {
	*target
	leftovers []names.Name
}

// families lists the names to remove, and apart from them our own leftovers.
func (r *recovery) families(d dir, keep func(string) bool) (doomed []family, ours []leftover, err error) {
	listed := map[string]leftover{}
	for e, err := range d.List() {
		if err != nil {
			return nil, nil, err
		} else if l := r.recognise(e); l.Kind.Ours() {
			ours = append(ours, l)
		} else {
			listed[e.Name] = l
		}
	}
	members := map[string][]names.Name{}
	for _, l := range listed {
		if l.Kind == names.Ordinary {
			members[l.Base] = members[l.Base]
			continue
		}
		head := l.Name // a backup of a kept file belongs to the kept file's name
		for owner := listed[head.Owner]; owner.Kind != names.Ordinary; owner = listed[head.Owner] {
			head = owner.Name
		}
		members[head.Owner] = append(members[head.Owner], l.Name)
	}
	for name, l := range listed {
		owner, ok := strings.CutSuffix(name, names.LockDir(""))
		if _, there := members[owner]; ok && there && l.Type.IsDir() && len(members[name]) == 0 && d.emptyDir(name) {
			delete(members, name)
			members[owner] = append(members[owner], l.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if keep == nil || !keep(name) {
			doomed = append(doomed, family{&target{dir: d, base: name}, members[name]})
		}
	}
	return doomed, ours, nil
}

func (f family) removeOnceFree() error {
	l, err := f.await(false, nil)
	if err != nil {
		return err
	}
	retired, err := f.retireAll(nil, l)
	return cmp.Or(err, f.purge(retired))
}

// retireAll retires the family and releases its lock. Backups go first, oldest
// first and each durably, so that after a crash Recover cannot put an older
// content in the place of a newer.
func (f family) retireAll(retired []string, l *lock) (_ []string, err error) {
	defer l.release()
	age := map[string]int64{}
	for _, n := range f.leftovers {
		age[n.Base] = math.MaxInt64
		if n.Kind == names.Backup {
			age[n.Base] = n.Time
		} else if n.Kind == names.OtherBackup {
			info, err := f.lstat(n.Base)
			if ignore(err, fs.ErrNotExist) != nil {
				return retired, err
			}
			age[n.Base] = info.ModTime.UnixMilli()
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(age), func(a, b string) int { return cmp.Compare(age[a], age[b]) }) {
		if retired, err = f.retire(retired, name); err == nil {
			err = f.sync(name)
		}
		if err != nil {
			return retired, err
		}
	}
	return f.retire(retired, f.base)
}

func (d dir) emptyDir(name string) bool {
	sub, err := d.OpenDir(name)
	if err != nil {
		return false
	}
	defer sub.Close()
	return empty(sub)
}
