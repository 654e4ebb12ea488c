package atomicfile_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

const (
	oldJSON = "[1]\n"
	newJSON = "[1,2]\n"
	cutJSON = "[1,2,"
	bak1    = ".f.bak_1798176144873_290k013k3qm.tmp"
	new1    = ".f.new_1798176144862_4cqx7jijb1b.tmp"
	bak2    = ".f.bak_1798176150001_b.tmp"
	new2    = ".f.new_1798176150000_n.tmp"
)

// An operation changes a directory from one tree to another. The same table
// goes through every crash, fault, kill and power cut.
type operation struct {
	name          string
	before, after tree
	// run works in dir, which is empty or ends in a slash.
	run   func(dir string, opts ...atomicfile.Option) error
	links bool // it needs symbolic links
}

var (
	background = context.Background()
	dotBak     = atomicfile.WithBackups(regexp.MustCompile(`(.+)\.bak`))
	subtree    = tree{"t": sim.Directory, "t/a": "A", "t/d": sim.Directory, "t/d/b": "B"}
)

func union(trees ...tree) tree {
	all := tree{}
	for _, t := range trees {
		maps.Copy(all, t)
	}
	return all
}

func write(name string, more ...atomicfile.Option) func(string, ...atomicfile.Option) error {
	return func(dir string, opts ...atomicfile.Option) error {
		return atomicfile.WriteFile(dir+name, []byte(newJSON), 0o644, slices.Concat(opts, more)...)
	}
}

func recoverDir(dir string, opts ...atomicfile.Option) error {
	return second(atomicfile.Recover(background, cmp.Or(dir, "."), append(opts, dotBak)...))
}

var operations = []operation{
	{name: "WriteFile", before: tree{"f": oldJSON}, after: tree{"f": newJSON}, run: write("f")},
	{name: "WriteFile new", after: tree{"f": newJSON}, run: write("f")},
	{name: "WriteFile IfAbsent", after: tree{"f": newJSON}, run: write("f", atomicfile.IfAbsent())},
	{name: "WriteFile IfChanged", before: tree{"f": "[2,1]\n"}, after: tree{"f": newJSON}, run: write("f", atomicfile.IfChanged())},
	{
		name: "WriteFile WithParents", after: tree{"a": sim.Directory, "a/b": sim.Directory, "a/b/f": newJSON},
		run: write("a/b/f", atomicfile.WithParents(0o755)),
	},
	{
		name: "WriteFile through a link", links: true, run: write("l"),
		before: tree{"l": "-> d/f", "d": sim.Directory, "d/f": oldJSON}, after: tree{"l": "-> d/f", "d": sim.Directory, "d/f": newJSON},
	},
	{
		name: "WriteJSON", before: tree{"f": oldJSON}, after: tree{"f": newJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.WriteJSON(dir+"f", []int{1, 2}, 0o644, opts...)
		},
	},
	{
		name: "Create", before: tree{"f": oldJSON}, after: tree{"f": newJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			f, err := atomicfile.Create(dir+"f", 0o644, opts...)
			if err != nil {
				return err
			}
			defer f.Close()
			_, _ = f.WriteString("[1,x") // errors are sticky
			_, _ = f.ReadFrom(strings.NewReader("]\n"))
			_, _ = f.WriteAt([]byte("2"), 3)
			return f.Commit()
		},
	},
	{
		name: "WriteFiles", before: tree{"f": oldJSON, "d": sim.Directory}, after: tree{"f": newJSON, "d": sim.Directory, "d/g": newJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.WriteFiles(background, func(yield func(string, []byte) bool) {
				_ = yield(dir+"f", []byte(newJSON)) && yield(dir+"d/g", []byte(newJSON))
			}, 0o644, opts...)
		},
	},
	{
		name: "UpdateJSON", before: tree{"f": oldJSON}, after: tree{"f": newJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.UpdateJSON(background, dir+"f", 0o644, func(v *[]int) error {
				*v = append((*v)[:1], 2)
				return nil
			}, opts...)
		},
	},
	{
		name: "Queue", before: tree{"f": oldJSON}, after: tree{"f": newJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			q := atomicfile.NewQueue(append(opts, atomicfile.Rooted(!filepath.IsAbs(dir)))...)
			q.Update(dir+"f", 0o644, func([]byte) ([]byte, error) { return []byte(newJSON), nil })
			return q.Close(background)
		},
	},
	{
		name: "Symlink", links: true, before: tree{"l": "-> old"}, after: tree{"l": "-> new"},
		run: func(dir string, opts ...atomicfile.Option) error { return atomicfile.Symlink("new", dir+"l", opts...) },
	},
	{
		name: "RemoveAll", before: subtree, after: tree{},
		run: func(dir string, opts ...atomicfile.Option) error { return atomicfile.RemoveAll(dir+"t", opts...) },
	},
	{
		name: "Clear", before: union(subtree, tree{"f": newJSON, bak1: oldJSON, "k": "K"}), after: tree{"k": "K"},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.Clear(background, cmp.Or(dir, "."), func(name string) bool { return name == "k" }, opts...)
		},
	},
	{name: "Recover a missing file", before: tree{bak1: oldJSON, new1: newJSON}, after: tree{"f": oldJSON}, run: recoverDir},
	{name: "Recover by WithBackups", before: tree{"f.bak": oldJSON}, after: tree{"f": oldJSON}, run: recoverDir},
}

var leftover = regexp.MustCompile(`\.atomicfile-|\.(new|bak)_\d|\.bak$|\.lock$`)

// visible drops the leftovers from a tree.
func visible(t tree) tree {
	t = maps.Clone(t)
	maps.DeleteFunc(t, func(name, _ string) bool { return slices.ContainsFunc(strings.Split(name, "/"), leftover.MatchString) })
	return t
}

// whole checks that each name is as before or as after, that nothing else is
// to be seen, and that a tree that is being removed is not half there.
func (op operation) whole(got tree) error {
	got = visible(got)
	for name := range visible(union(got, op.before, op.after)) {
		if got[name] != op.before[name] && got[name] != op.after[name] {
			return fmt.Errorf("%s is %q: neither the old nor the new", name, got[name])
		}
		if above := path.Dir(name); got[above] != "" && op.after[above] == "" && got[name] == "" {
			return fmt.Errorf("%s is half removed", above)
		}
	}
	return nil
}

// done checks that the operation has had its effect.
func (op operation) done(got tree) error {
	if !maps.Equal(visible(got), op.after) {
		return errors.New("an acknowledged change is lost")
	}
	return nil
}

// clean checks that nothing of ours is left.
func clean(got tree) error {
	for name := range got {
		if strings.Contains(name, ".atomicfile-") {
			return fmt.Errorf("%s is left over", name)
		}
	}
	return nil
}
