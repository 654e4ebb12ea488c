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

// A family is a name with the leftovers that share its fate.
type family struct {
	name      string
	listed    bool // the name itself is there, and not only its leftovers
	leftovers []names.Name
}

// listFamilies returns the families of d, by their [leftover.Listing.Key], and
// the listing that they come from.
func listFamilies(p *leftover.Pass, d entry.Dir) (map[string]family, leftover.Listing, error) {
	var ordinary []disk.Entry
	found, err := p.Scan(d, func(e disk.Entry) { ordinary = append(ordinary, e) })
	families := make(map[string]family, len(ordinary))
	long := map[string]string{} // names, by their stems
	for _, e := range ordinary {
		families[found.Key(e.Name)] = family{name: e.Name, listed: true}
		if stem := names.Stem(e.Name); stem != e.Name {
			long[stem] = e.Name
		}
	}
	join := func(owner string, member names.Name) {
		f := families[found.Key(owner)]
		families[found.Key(owner)] = family{cmp.Or(f.name, owner), f.listed, append(f.leftovers, member)}
	}

	members := map[string]names.Name{}
	for _, e := range found.Entries {
		if !e.Name.Kind.Disposable() || e.Name.Kind == names.Next {
			members[found.Key(e.Name.Base)] = e.Name
		}
	}
	for _, member := range members {
		head := member // a backup of a kept file belongs to the kept file's name
		for members[found.Key(head.Owner)].Kind != names.Ordinary {
			head = members[found.Key(head.Owner)]
		}
		join(cmp.Or(long[head.Owner], head.Owner), member)
	}
	for _, e := range ordinary {
		owner, isLock := strings.CutSuffix(e.Name, names.LockDir(""))
		if isLock && e.Type.IsDir() && families[found.Key(owner)].name != "" &&
			families[found.Key(e.Name)].leftovers == nil && d.IsEmptyDir(e.Name) {
			delete(families, found.Key(e.Name))
			join(owner, names.Name{Base: e.Name})
		}
	}
	return families, found, err
}

// oldestFirst returns the names of the leftovers, the backups first and by age.
func oldestFirst(d entry.Dir, leftovers []names.Name) ([]string, error) {
	made := map[string]int64{}
	for _, n := range leftovers {
		switch n.Kind {
		case names.Backup, names.Parked:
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
