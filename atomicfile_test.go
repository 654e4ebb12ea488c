package atomicfile_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
	"github.com/atomicfile/atomicfile/internal/sim"
)

func TestEachOperationLeavesItsResultAndNothingElse(t *testing.T) {
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			if op.links {
				needSymlinks(t)
			}
			dir := plant(t, op.before)
			require.NoError(t, op.run(dir+"/"))
			assert.Equal(t, op.after, look(t, dir))

			dir = plant(t, op.before)
			require.NoError(t, op.run("", atomicfile.WithRoot(openRoot(t, dir))))
			assert.Equal(t, op.after, look(t, dir))
		})
	}
}

func openRoot(t *testing.T, dir string) *os.Root {
	t.Helper()
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func TestReaderSeesOldOrNewAtEveryStep(t *testing.T) {
	dir, seen := plant(t, tree{"f": oldJSON})+"/", ""
	require.NoError(t, write("f")(dir, hooked(func(_ sim.Call, do func() error) error {
		err := do()
		data, readErr := atomicfile.ReadFile(dir + "f")
		require.NoError(t, readErr)
		if !strings.HasSuffix(seen, string(data)) {
			seen += string(data)
		}
		return err
	})))
	assert.Equal(t, oldJSON+newJSON, seen)
}

type byName func(name string, opts ...atomicfile.Option) error

func keepAs(data string) func([]byte) ([]byte, error) {
	return func([]byte) ([]byte, error) { return []byte(data), nil }
}

func locking(unlock func() error, err error) error {
	if err != nil {
		return err
	}
	return unlock()
}

// writers are the ways to give a file the content newJSON.
var writers = map[string]byName{
	"WriteFile": func(name string, opts ...atomicfile.Option) error { return write(name)("", opts...) },
	"WriteFiles": func(name string, opts ...atomicfile.Option) error {
		return atomicfile.WriteFiles(background, func(yield func(string, []byte) bool) { yield(name, []byte(newJSON)) }, 0o644, opts...)
	},
	"WriteJSON": func(name string, opts ...atomicfile.Option) error {
		return atomicfile.WriteJSON(name, []int{1, 2}, 0o644, opts...)
	},
	"Create": func(name string, opts ...atomicfile.Option) error {
		f, err := atomicfile.Create(name, 0o644, opts...)
		if err != nil {
			return err
		}
		_, _ = f.WriteString(newJSON)
		return f.Commit()
	},
	"Update": func(name string, opts ...atomicfile.Option) error {
		return atomicfile.Update(background, name, 0o644, keepAs(newJSON), opts...)
	},
	"Queue": func(name string, opts ...atomicfile.Option) error {
		return <-atomicfile.NewQueue(opts...).WriteFile(name, []byte(newJSON), 0o644)
	},
}

// others are the remaining functions that take a name.
var others = map[string]byName{
	"ReadFile": func(name string, opts ...atomicfile.Option) error { return second(atomicfile.ReadFile(name, opts...)) },
	"ReadJSON": func(name string, opts ...atomicfile.Option) error {
		return atomicfile.ReadJSON(name, new([]int), opts...)
	},
	"Lock": func(name string, opts ...atomicfile.Option) error {
		return locking(atomicfile.Lock(background, name, opts...))
	},
	"RLock": func(name string, opts ...atomicfile.Option) error {
		return locking(atomicfile.RLock(background, name, opts...))
	},
	"TryLock": func(name string, opts ...atomicfile.Option) error { return locking(atomicfile.TryLock(name, opts...)) },
	"Recover": func(name string, opts ...atomicfile.Option) error {
		return second(atomicfile.Recover(background, name, opts...))
	},
	"Inspect": func(name string, opts ...atomicfile.Option) error {
		return second(atomicfile.Inspect(background, name, opts...))
	},
	"Clear": func(name string, opts ...atomicfile.Option) error {
		return atomicfile.Clear(background, name, nil, opts...)
	},
	"Symlink":   func(name string, opts ...atomicfile.Option) error { return atomicfile.Symlink("x", name, opts...) },
	"RemoveAll": atomicfile.RemoveAll,
	"Open": func(name string, opts ...atomicfile.Option) error {
		f, err := atomicfile.Open(name, opts...)
		if err != nil {
			return err
		}
		return f.Close()
	},
}

func everyFunction(yield func(string, byName) bool) {
	for _, set := range []map[string]byName{writers, others} {
		for name, call := range set {
			if !yield(name, call) {
				return
			}
		}
	}
}

func TestBadNamesAreErrorsAndCreateNothing(t *testing.T) {
	dir := plant(t, tree{"f": oldJSON})
	t.Chdir(dir)
	for function, call := range everyFunction {
		for _, name := range []string{"", "a\x00b", "new/a\x00b", "f/"} {
			var pathErr *fs.PathError
			require.ErrorAs(t, call(name, atomicfile.WithParents(0o755), nil), &pathErr, "%s(%q)", function, name)
			assert.Equal(t, name, pathErr.Path, function)
		}
		require.ErrorIs(t, call("f", atomicfile.WithRoot(nil)), fs.ErrInvalid, function)
	}
	for _, err := range []error{
		atomicfile.Update(background, "g", 0o644, nil),
		atomicfile.UpdateJSON[int](background, "g", 0o644, nil),
		atomicfile.WriteFiles(background, nil, 0o644),
		<-atomicfile.NewQueue().Update("g", 0o644, nil),
		others["Recover"](".", atomicfile.WithValidator(nil)),
		others["Recover"](".", atomicfile.WithTemps(nil)),
		writers["Update"]("g", atomicfile.IfAbsent()),
		writers["Queue"]("g", atomicfile.IfAbsent()),
		writers["WriteJSON"]("g", atomicfile.WithIndent("-")),
		atomicfile.RemoveAll("."),
		atomicfile.RemoveAll("x/../"),
	} {
		require.ErrorIs(t, err, fs.ErrInvalid)
	}
	assert.Equal(t, tree{"f": oldJSON}, look(t, dir))
}

func TestErrorsWorkWithPackageOS(t *testing.T) {
	dir := plant(t, tree{"f": oldJSON, "d": sim.Directory}) + "/"
	assert.True(t, os.IsNotExist(write("missing/f")(dir)))
	assert.True(t, os.IsNotExist(others["ReadFile"](dir+"missing")))
	assert.True(t, os.IsNotExist(others["ReadJSON"](dir+"missing")))
	assert.True(t, os.IsNotExist(others["Lock"](dir+"missing/f")))
	assert.True(t, os.IsExist(write("f")(dir, atomicfile.IfAbsent())))
	assert.True(t, os.IsExist(write("d")(dir, atomicfile.IfAbsent())))
	for function, call := range writers {
		for _, name := range []string{"d", "d/", "d/.", "d/..", "new/"} {
			require.ErrorIs(t, call(dir+name), atomicfile.ErrNotReplaceable, "%s(%q)", function, name)
		}
	}
	require.Error(t, others["Open"](dir+"d"))
	assert.Equal(t, tree{"f": oldJSON, "d": sim.Directory}, look(t, dir))
}

func TestLongestNamesWorkEverywhere(t *testing.T) {
	for _, base := range []string{strings.Repeat("n", 255), strings.Repeat("語", 85)} {
		dir := t.TempDir()
		name := filepath.Join(dir, base)
		for function, call := range writers {
			require.NoError(t, call(name), function)
		}
		for _, function := range []string{"ReadFile", "Open", "Lock", "RLock", "Recover", "RemoveAll"} {
			require.NoError(t, others[function](name), function)
		}
		require.NoError(t, write(base)(dir+"/"))
		require.NoError(t, others["Clear"](dir))
		assert.Empty(t, look(t, dir))
	}
}

func TestFileIsPublishedOnlyByCommit(t *testing.T) {
	dir := plant(t, tree{"f": oldJSON})
	create := func() *atomicfile.File {
		f, err := atomicfile.Create(dir+"/f", 0o644)
		require.NoError(t, err)
		require.NoError(t, second(f.WriteString("half")))
		return f
	}

	f := create()
	assert.Equal(t, dir+"/f", f.Name())
	require.NoError(t, f.Close())
	require.NoError(t, f.Close())
	require.ErrorIs(t, f.Commit(), fs.ErrClosed)
	require.ErrorIs(t, second(f.Write(nil)), fs.ErrClosed)
	assert.Equal(t, tree{"f": oldJSON}, look(t, dir))

	f, broken := create(), errors.New("the source broke")
	require.ErrorIs(t, second(io.Copy(f, iotest.ErrReader(broken))), broken)
	require.ErrorIs(t, second(f.WriteString("more")), broken)
	require.ErrorIs(t, f.Commit(), broken)
	assert.Equal(t, tree{"f": oldJSON}, look(t, dir))

	f = create()
	require.NoError(t, second(f.Seek(0, io.SeekStart)))
	require.NoError(t, second(f.WriteString("c")))
	var writes sync.WaitGroup
	for i := range 4 {
		writes.Go(func() { assert.NoError(t, second(f.WriteAt([]byte{'0' + byte(i)}, int64(4+i)))) })
	}
	writes.Wait()
	require.NoError(t, f.Commit())
	require.NoError(t, f.Close())
	require.ErrorIs(t, f.Commit(), fs.ErrClosed)
	assert.Equal(t, tree{"f": "calf0123"}, look(t, dir))
}

func TestChdirBeforeCommitDoesNotMoveTheFile(t *testing.T) {
	here, there := t.TempDir(), plant(t, tree{"f": oldJSON})
	t.Chdir(here)
	f, err := atomicfile.Create("f", 0o644)
	require.NoError(t, err)
	q, unlock := atomicfile.NewQueue(), hold(t, "g")
	q.Update("g", 0o644, keepAs("queued"))
	t.Chdir(there)
	require.NoError(t, errors.Join(unlock(), f.Commit(), q.Close(background)))
	assert.Equal(t, tree{"f": "", "g": "queued"}, look(t, here))
	assert.Equal(t, tree{"f": oldJSON}, look(t, there))
}

func TestIfChangedLeavesAnEqualFileAlone(t *testing.T) {
	for function, call := range writers {
		name := plant(t, tree{"f": newJSON}) + "/f"
		age(t, name, 1e12)
		before := stat(t, name)
		require.NoError(t, call(name, atomicfile.IfChanged()))
		assert.True(t, os.SameFile(before, stat(t, name)), function)
		assert.Equal(t, before.ModTime(), stat(t, name).ModTime(), function)
		assert.Equal(t, tree{"f": newJSON}, look(t, filepath.Dir(name)), function)
	}
	big := bytes.Repeat([]byte("x"), 200_000)
	name := plant(t, tree{"f": string(big)}) + "/f"
	big[len(big)-1] = 'y'
	require.NoError(t, atomicfile.WriteFile(name, big, 0o644, atomicfile.IfChanged()))
	assert.Equal(t, tree{"f": string(big)}, look(t, filepath.Dir(name)))
}

func TestExactPermReplacesAReadOnlyFile(t *testing.T) {
	d := sim.New()
	for range 2 {
		require.NoError(t, atomicfile.WriteFile("f", nil, 0o444, atomicfile.ExactPerm(), atomicfile.On(d)))
	}
	name := t.TempDir() + "/f"
	for i, perm := range []fs.FileMode{0o444, 0o444, 0o666} {
		data := []byte{byte(min(i, 1))} // the last differs only in its mode
		require.NoError(t, atomicfile.WriteFile(name, data, perm, atomicfile.ExactPerm(), atomicfile.IfChanged()))
		assert.Equal(t, perm, stat(t, name).Mode())
		assert.Equal(t, tree{"f": string(data)}, look(t, filepath.Dir(name)))
	}
}

func TestSyncOptionsSkipJustTheirSyncs(t *testing.T) {
	for function, call := range writers {
		for want, opt := range map[string]atomicfile.Option{"File.Sync Dir.Sync ": nil, "File.Sync ": atomicfile.NoDirSync(), "": atomicfile.NoSync()} {
			syncs := ""
			require.NoError(t, call(t.TempDir()+"/f", opt, hooked(func(c sim.Call, do func() error) error {
				if strings.HasSuffix(c.Op, ".Sync") {
					syncs += c.Op + " "
				}
				return do()
			})))
			assert.Equal(t, want, syncs, function)
		}
	}
}

func TestNothingGetsOutOfARoot(t *testing.T) {
	files := tree{"out": sim.Directory, "out/f": oldJSON, "out/" + bak1: oldJSON, "root": sim.Directory, "root/d": sim.Directory}
	top := plant(t, files)
	escapes := []string{"../out/f", "d/../../out/f", "../new/f", "..", filepath.Join(top, "out", "f")}
	links := map[string]bool{}
	if runtime.GOOS != "windows" {
		plantIn(t, top, tree{"root/up": "-> ../out", "root/abs": "-> " + top + "/out", "root/lf": "-> ../out/f", "root/la": "-> " + top + "/out/f", "root/ln": "-> ../out/new"})
		escapes = append(escapes, "up/f", "abs/f", "up/new/f", "up/../out/f", "lf", "la", "ln", "up")
		links = map[string]bool{"lf": true, "la": true, "ln": true, "up": true}
	}
	before, root := look(t, top), atomicfile.WithRoot(openRoot(t, top+"/root"))
	for function, call := range everyFunction {
		for _, name := range escapes {
			if !links[name] || function != "Symlink" && function != "RemoveAll" { // those act on the link
				require.Error(t, call(name, root, atomicfile.WithParents(0o755)), "%s(%q)", function, name)
			}
		}
	}
	require.Error(t, others["Lock"](".", root), "its lock file would lie outside")
	require.NoError(t, others["Recover"](".", root))
	assert.Equal(t, before, look(t, top))
	require.NoError(t, others["Clear"](".", root))
	delete(files, "root/d")
	assert.Equal(t, files, look(t, top))
}

func TestLogTellsProcessWriteAndStep(t *testing.T) {
	var log bytes.Buffer
	name := t.TempDir() + "/f"
	logger := slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})).With("task", "t1")
	for range 2 {
		require.NoError(t, write(name)("", atomicfile.WithLogger(logger)))
	}
	steps := map[string]string{}
	for line := range strings.Lines(log.String()) {
		var r struct {
			Level, Msg, Path, Entry, Task string
			PID                           int
		}
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		assert.Equal(t, fmt.Sprint("DEBUG", name, os.Getpid(), "t1"), fmt.Sprint(r.Level, r.Path, r.PID, r.Task))
		steps[r.Entry] += strings.TrimPrefix(r.Msg, "atomicfile: ") + ", "
	}
	require.Len(t, steps, 2)
	for _, got := range steps {
		assert.Equal(t, "temp created, temp written, file synced, renamed, directory synced, ", got)
	}
}

func TestSymlinkActsOnTheLinkItself(t *testing.T) {
	needSymlinks(t)
	dir := plant(t, tree{"f": oldJSON, "l": "-> f", "file": "x", "d": sim.Directory}) + "/"
	require.NoError(t, atomicfile.Symlink("d", dir+"l"))
	require.NoError(t, atomicfile.Symlink("f", dir+"file"))
	require.NoError(t, atomicfile.Symlink("f", dir+"new/l", atomicfile.WithParents(0o755), atomicfile.IfAbsent()))
	require.ErrorIs(t, atomicfile.Symlink("f", dir+"l", atomicfile.IfAbsent()), fs.ErrExist)
	require.ErrorIs(t, atomicfile.Symlink("f", dir+"d"), atomicfile.ErrNotReplaceable)
	require.NoError(t, atomicfile.Symlink("d", dir+"l", atomicfile.IfChanged(), hooked(failing(fs.ErrInvalid, "Dir.Symlink"))))

	raced := false
	require.NoError(t, atomicfile.Symlink("raced", dir+"r", onStep(func(step string) {
		if step == "temp created" && !raced {
			raced = true
			require.NoError(t, recoverDir(dir))
		}
	})))
	assert.Equal(t, tree{
		"f": oldJSON, "l": "-> d", "file": "-> f", "d": sim.Directory, "new": sim.Directory, "new/l": "-> f", "r": "-> raced",
	}, look(t, dir))
}

func TestNoFollowReplacesTheLink(t *testing.T) {
	needSymlinks(t)
	for function, call := range writers {
		dir := plant(t, tree{"f": oldJSON, "l": "-> f"})
		require.NoError(t, call(dir+"/l", atomicfile.NoFollow()))
		assert.Equal(t, tree{"f": oldJSON, "l": newJSON}, look(t, dir), function)
	}
	dir := plant(t, tree{"f": "a", "l": "-> f"})
	require.NoError(t, atomicfile.Update(background, dir+"/l", 0o644, appending("b"), atomicfile.NoFollow()))
	assert.Equal(t, tree{"f": "a", "l": "ab"}, look(t, dir))
}

func appending(s string) func([]byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) { return append(old, s...), nil }
}

func TestCommitRefusesAWriteThatHasNotReturned(t *testing.T) {
	dir := plant(t, tree{"f": oldJSON})
	f, err := atomicfile.Create(dir+"/f", 0o644)
	require.NoError(t, err)
	r, w := io.Pipe()
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = f.ReadFrom(r) })
	require.NoError(t, second(io.WriteString(w, "half")))
	require.ErrorIs(t, f.Commit(), fs.ErrInvalid)
	w.Close()
	copying.Wait()
	assert.Equal(t, tree{"f": oldJSON}, look(t, dir))
}

func TestCommitRefusesALinkThatHasAppeared(t *testing.T) {
	needSymlinks(t)
	dir := t.TempDir()
	f, err := atomicfile.Create(dir+"/f", 0o644)
	require.NoError(t, err)
	plantIn(t, dir, tree{"f": "-> g"})
	require.ErrorIs(t, f.Commit(), atomicfile.ErrNotReplaceable)
	assert.Equal(t, tree{"f": "-> g"}, look(t, dir))
}

// A long stream starts write-back. The race detector judges this test.
func TestCloseDuringALongCopyIsSafe(t *testing.T) {
	dir := t.TempDir()
	f, err := atomicfile.Create(dir+"/f", 0o644)
	require.NoError(t, err)
	rest, end := io.Pipe()
	time.AfterFunc(200*time.Millisecond, func() { end.CloseWithError(cmp.Or(f.Close(), errRefused)) })
	require.Error(t, second(f.ReadFrom(io.MultiReader(bytes.NewReader(make([]byte, 8<<20)), sleeper{}, rest))))
	require.ErrorIs(t, second(rest.Read(nil)), errRefused)
	assert.Empty(t, look(t, dir))
}

// A sleeper is empty, and slow to say so.
type sleeper struct{}

func (sleeper) Read([]byte) (int, error) { time.Sleep(300 * time.Millisecond); return 0, io.EOF }
