package atomicfile_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
	"github.com/atomicfile/atomicfile/internal/testkit"
)

// An operation changes a directory from one tree to another. The same table
// goes through every crash, fault, kill and power cut.
type operation struct {
	name          string
	before, after sim.Tree
	// run works in dir, which is empty or ends in a slash.
	run   func(dir string, opts ...atomicfile.Option) error
	links bool // it needs symbolic links
}

func write(name string, more ...atomicfile.Option) func(string, ...atomicfile.Option) error {
	return func(dir string, opts ...atomicfile.Option) error {
		return atomicfile.WriteFile(dir+name, []byte(testkit.NewJSON), 0o644, slices.Concat(opts, more)...)
	}
}

var operations = []operation{
	{name: "WriteFile", before: sim.Tree{"f": testkit.OldJSON}, after: sim.Tree{"f": testkit.NewJSON}, run: write("f")},
	{name: "WriteFile new", after: sim.Tree{"f": testkit.NewJSON}, run: write("f")},
	{name: "WriteFile IfAbsent", after: sim.Tree{"f": testkit.NewJSON}, run: write("f", atomicfile.IfAbsent())},
	{name: "WriteFile IfChanged", before: sim.Tree{"f": "[2,1]\n"}, after: sim.Tree{"f": testkit.NewJSON}, run: write("f", atomicfile.IfChanged())},
	{
		name: "WriteFile WithParents", after: sim.Tree{"a": sim.Directory, "a/b": sim.Directory, "a/b/f": testkit.NewJSON},
		run: write("a/b/f", atomicfile.WithParents(0o755)),
	},
	{
		name: "WriteFile through a link", links: true, run: write("l"),
		before: sim.Tree{"l": "-> d/f", "d": sim.Directory, "d/f": testkit.OldJSON}, after: sim.Tree{"l": "-> d/f", "d": sim.Directory, "d/f": testkit.NewJSON},
	},
	{
		name: "WriteJSON", before: sim.Tree{"f": testkit.OldJSON}, after: sim.Tree{"f": testkit.NewJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.WriteJSON(dir+"f", []int{1, 2}, 0o644, opts...)
		},
	},
	{
		name: "Create", before: sim.Tree{"f": testkit.OldJSON}, after: sim.Tree{"f": testkit.NewJSON},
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
		name: "WriteFiles", before: sim.Tree{"f": testkit.OldJSON, "d": sim.Directory}, after: sim.Tree{"f": testkit.NewJSON, "d": sim.Directory, "d/g": testkit.NewJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.WriteFiles(context.Background(), func(yield func(string, []byte) bool) {
				_ = yield(dir+"f", []byte(testkit.NewJSON)) && yield(dir+"d/g", []byte(testkit.NewJSON))
			}, 0o644, opts...)
		},
	},
	{
		name: "UpdateJSON", before: sim.Tree{"f": testkit.OldJSON}, after: sim.Tree{"f": testkit.NewJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.UpdateJSON(context.Background(), dir+"f", 0o644, func(v *[]int) error {
				*v = append((*v)[:1], 2)
				return nil
			}, opts...)
		},
	},
	{
		name: "Queue", before: sim.Tree{"f": testkit.OldJSON}, after: sim.Tree{"f": testkit.NewJSON},
		run: func(dir string, opts ...atomicfile.Option) error {
			q := atomicfile.NewQueue(append(opts, testkit.Rooted(!filepath.IsAbs(dir)))...)
			q.Update(dir+"f", 0o644, func([]byte) ([]byte, error) { return []byte(testkit.NewJSON), nil })
			return q.Close(context.Background())
		},
	},
	{
		name: "Symlink", links: true, before: sim.Tree{"l": "-> old"}, after: sim.Tree{"l": "-> new"},
		run: func(dir string, opts ...atomicfile.Option) error { return atomicfile.Symlink("new", dir+"l", opts...) },
	},
	{
		name: "RemoveAll", before: testkit.Subtree(), after: sim.Tree{},
		run: func(dir string, opts ...atomicfile.Option) error { return atomicfile.RemoveAll(dir+"t", opts...) },
	},
	{
		name: "Clear", before: testkit.Union(testkit.Subtree(), sim.Tree{"f": testkit.NewJSON, testkit.Backup1: testkit.OldJSON, "k": "K"}), after: sim.Tree{"k": "K"},
		run: func(dir string, opts ...atomicfile.Option) error {
			return atomicfile.Clear(context.Background(), cmp.Or(dir, "."), func(name string) bool { return name == "k" }, opts...)
		},
	},
	{name: "Recover a missing file", before: sim.Tree{testkit.Backup1: testkit.OldJSON, testkit.Temp1: testkit.NewJSON}, after: sim.Tree{"f": testkit.OldJSON}, run: testkit.RecoverDir},
	{name: "Recover by WithBackups", before: sim.Tree{"f.bak": testkit.OldJSON}, after: sim.Tree{"f": testkit.OldJSON}, run: testkit.RecoverDir},
}

// whole checks that each name is as before or as after, that nothing else is
// to be seen, and that a tree that is being removed is not half there.
func (op operation) whole(got sim.Tree) error {
	got = testkit.Visible(got)
	for name := range testkit.Visible(testkit.Union(got, op.before, op.after)) {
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
func (op operation) done(got sim.Tree) error {
	if !maps.Equal(testkit.Visible(got), op.after) {
		return errors.New("an acknowledged change is lost")
	}
	return nil
}
