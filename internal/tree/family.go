package tree

import (
	"cmp"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/leftover"
	"github.com/atomicfile/atomicfile/internal/names"
)

// listFamilies returns each name in d with the leftovers that belong to it, and
// apart from them our own leftovers.
func listFamilies(p *leftover.Pass, d entry.Dir) (families map[string][]names.Name, ours []leftover.Entry, err error) {
	families = map[string][]names.Name{}
	long := map[string]string{} // by their stems
	var lockDirs []string
	found, err := p.Scan(d, func(e disk.Entry) {
		families[e.Name] = nil
		if stem := names.Stem(e.Name); stem != e.Name {
			long[stem] = e.Name
		}
		if e.Type.IsDir() && strings.HasSuffix(e.Name, names.LockDir("")) {
			lockDirs = append(lockDirs, e.Name)
		}
	})
	others := map[string]names.Name{}
	for _, e := range found {
		if e.Name.Kind.Ours() {
			ours = append(ours, e)
		} else {
			others[e.Name.Base] = e.Name
		}
	}
	for _, name := range others {
		owner := name.Owner
		for others[owner].Kind != names.Ordinary { // a backup of a kept file belongs to the kept file's name
			owner = others[owner].Owner
		}
		owner = cmp.Or(long[owner], owner)
		families[owner] = append(families[owner], name)
	}
	for _, name := range lockDirs {
		owner := strings.TrimSuffix(name, names.LockDir(""))
		if _, there := families[owner]; there && families[name] == nil && d.IsEmptyDir(name) {
			delete(families, name)
			families[owner] = append(families[owner], names.Name{Base: name})
		}
	}
	return families, ours, err
}

// oldestFirst returns the names of the leftovers, the backups first and by age.
func oldestFirst(d entry.Dir, leftovers []names.Name) ([]string, error) {
	made := map[string]int64{}
	for _, n := range leftovers {
		switch n.Kind {
		case names.Backup:
			made[n.Base] = n.Time
		case names.OtherBackup:
			info, err := d.Lstat(n.Base)
			if errs.Ignore(err, fs.ErrNotExist) != nil {
				return nil, err
			}
			made[n.Base] = info.ModTime.UnixMilli()
		default:
			made[n.Base] = math.MaxInt64
		}
	}
	return slices.SortedFunc(maps.Keys(made), func(a, b string) int { return cmp.Compare(made[a], made[b]) }), nil
}
