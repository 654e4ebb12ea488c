// Package jsontext reads JSON as people save it, and says in plain words
// what is wrong with the rest.
package jsontext

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// The limits on a text. The depth is that of encoding/json.
const (
	MaxSize  = 1 << 30
	maxDepth = 10_000
)

// Errors for a text that is past a limit, and may be sound for all that.
var (
	ErrTooLarge = errors.New("larger than the limit of 1 GiB")
	ErrTooDeep  = errors.New("nested deeper than the limit of 10,000 levels")
)

// Limit reports whether a text of this size is past a limit. It needs little
// memory, and reads no further than it must.
func Limit(r io.ReaderAt, size int64) error {
	if size > MaxSize {
		return ErrTooLarge
	}
	if size <= maxDepth {
		return nil
	}
	var order binary.ByteOrder
	var n nesting
	buf := make([]byte, min(size, 64<<10))
	for off := int64(0); off < size; off += int64(len(buf)) {
		got, err := r.ReadAt(buf, off)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		chunk := buf[:got]
		if off == 0 {
			order, _ = sniff(chunk)
		}
		if order != nil {
			chunk = narrow(chunk, order)
		}
		if n.tooDeep(chunk) {
			return ErrTooDeep
		}
	}
	return nil
}

type nesting struct {
	depth            int
	quoted, escaping bool
}

func (n *nesting) tooDeep(chunk []byte) bool {
	for _, c := range chunk {
		switch {
		case n.escaping:
			n.escaping = false
		case c == '"':
			n.quoted = !n.quoted
		case n.quoted:
			n.escaping = c == '\\'
		case c == ']' || c == '}':
			n.depth--
		case c == '[' || c == '{':
			n.depth++
			if n.depth > maxDepth {
				return true
			}
		}
	}
	return false
}

// narrow turns UTF-16, in place, into bytes that are right where it is ASCII.
func narrow(chunk []byte, order binary.ByteOrder) []byte {
	for i := range len(chunk) / 2 {
		chunk[i] = byte(min(order.Uint16(chunk[2*i:]), 0xff))
	}
	return chunk[:len(chunk)/2]
}

// sniff returns the byte order if raw is UTF-16, and the length of its mark.
func sniff(raw []byte) (order binary.ByteOrder, mark int) {
	switch {
	case bytes.HasPrefix(raw, []byte("\xef\xbb\xbf")):
		return nil, 3
	case bytes.HasPrefix(raw, []byte("\xff\xfe")):
		return binary.LittleEndian, 2
	case bytes.HasPrefix(raw, []byte("\xfe\xff")):
		return binary.BigEndian, 2
	case len(raw) < 4:
		return nil, 0
	case raw[0] != 0 && raw[1] == 0 && raw[2] != 0 && raw[3] == 0:
		return binary.LittleEndian, 0
	case raw[0] == 0 && raw[1] != 0 && raw[2] == 0 && raw[3] != 0:
		return binary.BigEndian, 0
	}
	return nil, 0
}

// Decode returns a file's text as UTF-8 with no mark, if it is exactly one
// JSON value. If not, the error is an [*Error] or [ErrTooDeep].
func Decode(raw []byte) ([]byte, error) {
	text, err := toUTF8(raw)
	if err != nil {
		return nil, err
	}
	if err := check(text); err != nil {
		return nil, err
	}
	return text, nil
}

// Unmarshal is Decode and then [json.Unmarshal]. As that checks the syntax too
// before it touches v, our own check runs only to explain a failure.
func Unmarshal(raw []byte, v any) (text []byte, err error) {
	text, err = toUTF8(raw)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(text) {
		return text, check(text)
	}
	if err := json.Unmarshal(bytes.Trim(text, space), v); err != nil {
		return text, cmp.Or(check(text), err)
	}
	return text, nil
}

func toUTF8(raw []byte) ([]byte, error) {
	if bytes.HasPrefix(raw, []byte("\xff\xfe\x00\x00")) && len(bytes.Trim(raw[2:], "\x00")) > 0 ||
		bytes.HasPrefix(raw, []byte("\x00\x00\xfe\xff")) {
		return nil, &Error{Position{1, 1}, "the text is UTF-32; save it as UTF-8", false}
	}
	order, mark := sniff(raw)
	if order != nil {
		return fromUTF16(raw[mark:], order)
	}
	return raw[mark:], nil
}

func fromUTF16(raw []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(raw)/2)
	for len(raw) > 0 {
		if len(raw) < 2 {
			return nil, &Error{at(text, len(text)), cutShort, true}
		}
		r := rune(order.Uint16(raw))
		raw = raw[2:]
		if utf16.IsSurrogate(r) {
			if len(bytes.TrimRight(raw, "\x00")) == 0 || len(raw) < 2 {
				return nil, &Error{at(text, len(text)), cutShort, true}
			}
			r, raw = utf16.DecodeRune(r, rune(order.Uint16(raw))), raw[2:]
			if r == utf8.RuneError {
				return nil, &Error{at(text, len(text)), "the text is not valid UTF-16: half a character is missing", false}
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text, nil
}

// Indent returns the white space that starts text's first indented line.
func Indent(text []byte) string {
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		if rest := bytes.TrimLeft(line, " \t"); len(rest) < len(line) && len(bytes.TrimSpace(rest)) > 0 {
			return string(line[:len(line)-len(rest)])
		}
	}
	return ""
}
