// Recover cleans up a directory, or one file, after a crash. See recover -h.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"

	"github.com/atomicfile/atomicfile"
)

const usage = `Usage: recover [flags] PATH

Puts back the files that a crash took away from PATH, a directory or one file,
and removes what dead writers left. It never deletes what could be the only
copy of saved data, and is safe to run while the writers are running.

Each line of the output is one of:
  promoted  a file put back from a backup
  removed   a leftover deleted
  kept      a file that may hold the only copy of something: have a look
  busy      a leftover or a lock whose owner may be alive: try again later
  skipped   a directory that you may not enter, or a leftover that you may not remove

Exit status:
  0  all is in order, short of what is skipped (with -n: would be)
  1  an error; the output still says what was done
  2  bad usage
  3  something is kept
  4  something is busy, and nothing is kept

Flags:
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var opts []atomicfile.Option
	pattern := func(option func(*regexp.Regexp) atomicfile.Option) func(string) error {
		return func(text string) error {
			re, err := regexp.Compile(text)
			if err == nil && re.NumSubexp() == 0 {
				err = errors.New("put the target's name in parentheses")
			}
			opts = append(opts, option(re))
			return err
		}
	}
	flags := flag.NewFlagSet("recover", flag.ContinueOnError)
	dry := flags.Bool("n", false, "change nothing; say what would be done")
	asJSON := flags.Bool("json", false, "print the report as JSON")
	verbose := flags.Bool("v", false, "log each step")
	flags.Func("backups", "also restore from files whose name matches this `regexp`, such as '(.+)\\.bak'", pattern(atomicfile.WithBackups))
	flags.Func("temps", "also remove hour-old files whose name matches this `regexp`, such as '\\.(.+)\\.tmp'", pattern(atomicfile.WithTemps))
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case flags.NArg() != 1:
		fmt.Fprintln(stderr, "recover: give one PATH, after the flags; see recover -h")
		return 2
	}
	if *verbose {
		opts = append(opts, atomicfile.WithLogger(slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	}

	do, path := atomicfile.Recover, flags.Arg(0)
	if *dry {
		do = atomicfile.Inspect
	}
	report, err := do(ctx, path, opts...)
	if _, statErr := os.Lstat(path); statErr != nil && err == nil && report.String() == (atomicfile.Report{}).String() {
		err = statErr // fine for a program's first start, but from a person a typo
	}
	if *asJSON {
		err = errors.Join(err, json.NewEncoder(stdout).Encode(lists(report)))
	} else {
		fmt.Fprintln(stdout, report)
	}
	switch {
	case err != nil:
		fmt.Fprintln(stderr, err)
		return 1
	case len(report.Kept) > 0:
		return 3
	case len(report.Busy) > 0:
		return 4
	}
	return 0
}

// lists returns the report for -json. No list is null, and "skipped" is there
// only if something was.
func lists(report atomicfile.Report) map[string][]string {
	list := func(paths []string) []string { return append([]string{}, paths...) }
	all := map[string][]string{
		"promoted": list(report.Promoted), "removed": list(report.Removed), "kept": list(report.Kept), "busy": list(report.Busy),
	}
	if report.Skipped != nil {
		all["skipped"] = report.Skipped
	}
	return all
}
