package atomicfile_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/atomicfile/atomicfile"
)

// inTempDir moves an example to a new directory, until it calls leave.
func inTempDir() (leave func()) {
	before, err := os.Getwd()
	check(err)
	dir, err := os.MkdirTemp("", "example")
	check(errors.Join(err, os.Chdir(dir)))
	return func() { check(errors.Join(os.Chdir(before), os.RemoveAll(dir))) }
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func show(name string) {
	data, err := atomicfile.ReadFile(name)
	check(err)
	fmt.Println(strings.TrimSpace(string(data)))
}

func Example() {
	defer inTempDir()()
	type State struct{ Starts int }

	_, err := atomicfile.Recover(context.Background(), ".")
	check(err)
	var state State
	if err := atomicfile.ReadJSON("state.json", &state); !errors.Is(err, fs.ErrNotExist) {
		check(err)
	}
	state.Starts++
	check(atomicfile.WriteJSON("state.json", state, 0o600))
	show("state.json")
	// Output: {"Starts":1}
}

func ExampleWriteFile() {
	defer inTempDir()()
	switch err := atomicfile.WriteFile("motd", []byte("hello\n"), 0o644); {
	case err == nil:
		fmt.Println("saved for good")
	case errors.Is(err, atomicfile.ErrNotDurable):
		fmt.Println("saved, but a power cut could undo it:", err)
	default:
		fmt.Println("the file is as it was:", err)
	}
	// Output: saved for good
}

func ExampleWriteFiles() {
	defer inTempDir()()
	pages := map[string][]byte{"site/index.html": []byte("home"), "site/about/index.html": []byte("about")}
	check(atomicfile.WriteFiles(context.Background(), maps.All(pages), 0o644, atomicfile.WithParents(0o755), atomicfile.IfChanged()))
	show("site/about/index.html")
	// Output: about
}

func ExampleCreate() {
	defer inTempDir()()
	f, err := atomicfile.Create("download", 0o644)
	check(err)
	defer f.Close() // discards the content unless Commit comes first
	_, err = io.Copy(f, strings.NewReader("a long stream"))
	check(err)
	check(f.Commit())
	show("download")
	// Output: a long stream
}

func ExampleOpen() {
	defer inTempDir()()
	check(atomicfile.WriteFile("motd", []byte("hello\n"), 0o644))
	f, err := atomicfile.Open("motd")
	check(err)
	defer f.Close()
	_, err = io.Copy(os.Stdout, f)
	check(err)
	// Output: hello
}

func ExampleIfAbsent() {
	defer inTempDir()()
	check(atomicfile.WriteFile("id", []byte("first"), 0o644, atomicfile.IfAbsent()))
	err := atomicfile.WriteFile("id", []byte("second"), 0o644, atomicfile.IfAbsent())
	fmt.Println(errors.Is(err, fs.ErrExist))
	show("id")
	// Output:
	// true
	// first
}

func ExampleWithRoot() {
	defer inTempDir()()
	root, err := os.OpenRoot(".")
	check(err)
	defer root.Close()
	fmt.Println(atomicfile.WriteFile("../outside", nil, 0o644, atomicfile.WithRoot(root)))
	// Output: write ../outside: path escapes from parent
}

// Not run as a test, as Windows grants links only to some users.
func ExampleSymlink() {
	defer inTempDir()()
	check(atomicfile.Symlink("releases/v1", "current"))
	check(atomicfile.Symlink("releases/v2", "current")) // "current" is never absent
}

func ExampleReadJSON() {
	defer inTempDir()()
	check(os.WriteFile("config.json", []byte("{\n  'port': 80\n}"), 0o644))
	var config struct{ Port int }
	err := atomicfile.ReadJSON("config.json", &config)
	fmt.Println(errors.Is(err, atomicfile.ErrCorrupt))
	fmt.Println(err)
	// Output:
	// true
	// read config.json: invalid JSON: line 2, column 3: single quotes; use double quotes (")
}

func ExampleUpdate() {
	defer inTempDir()()
	for _, host := range []string{"a\n", "b\n"} {
		check(atomicfile.Update(context.Background(), "hosts", 0o644, func(old []byte) ([]byte, error) {
			return append(old, host...), nil
		}))
	}
	show("hosts")
	// Output:
	// a
	// b
}

func ExampleUpdateJSON() {
	defer inTempDir()()
	type Stats struct{ Builds int }
	for range 3 {
		check(atomicfile.UpdateJSON(context.Background(), "stats.json", 0o644, func(s *Stats) error {
			s.Builds++
			return nil
		}))
	}
	show("stats.json")
	// Output: {"Builds":3}
}

func ExampleLock() {
	defer inTempDir()()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	unlock, err := atomicfile.Lock(ctx, "build")
	check(err)
	defer unlock()

	_, err = atomicfile.TryLock("build")
	fmt.Println(errors.Is(err, atomicfile.ErrLocked))
	// Output: true
}

func ExampleQueue() {
	defer inTempDir()()
	q := atomicfile.NewQueue()
	for progress := range 101 {
		q.WriteJSON("progress.json", progress, 0o644) // returns at once
	}
	check(q.Close(context.Background())) // waits, and reports any loss
	show("progress.json")
	// Output: 100
}

func ExampleClear() {
	defer inTempDir()()
	check(errors.Join(os.MkdirAll("cache/old/objects", 0o755), os.MkdirAll("cache/toolchain", 0o755)))
	check(atomicfile.Clear(context.Background(), "cache", func(name string) bool { return name == "toolchain" }))
	left, err := os.ReadDir("cache")
	fmt.Println(left, err)
	// Output: [d toolchain/] <nil>
}

func ExampleRemoveAll() {
	defer inTempDir()()
	check(os.MkdirAll("build/objects", 0o755))
	check(atomicfile.RemoveAll("build"))
	left, err := os.ReadDir(".")
	fmt.Println(left, err)
	// Output: [] <nil>
}

func ExampleRecover() {
	defer inTempDir()()
	// A writer died between its two renames, and chat.json is gone.
	check(os.WriteFile(".chat.json.bak_1798176144873_290k013k3qm.tmp", []byte(`["hello"]`), 0o644))

	report, err := atomicfile.Recover(context.Background(), ".")
	check(err)
	fmt.Println(report)
	show("chat.json")
	// Output:
	// promoted chat.json
	// ["hello"]
}

func ExampleInspect() {
	defer inTempDir()()
	check(os.WriteFile("notes.txt.bak", []byte("milk"), 0o644))
	report, err := atomicfile.Inspect(context.Background(), ".", atomicfile.WithBackups(regexp.MustCompile(`(.+)\.bak`)))
	check(err)
	fmt.Println(report.Promoted)
	// Output: [notes.txt]
}

func ExampleIsTemp() {
	fmt.Println(atomicfile.IsTemp(filepath.Join("data", ".state.json.atomicfile-tmp-41-7")), atomicfile.IsTemp("state.json"))
	// Output: true false
}
