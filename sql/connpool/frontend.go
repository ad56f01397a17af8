package connpool

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Message types of the Postgres wire protocol. A message is its type, a 4-byte length that includes itself, and a body.
const (
	messageQuery           = 'Q'
	messageParse           = 'P'
	messageParseComplete   = '1'
	messageBindComplete    = '2'
	messageCommandComplete = 'C'
	messageReadyForQuery   = 'Z'

	headerSize = 5
)

// setIsolation lasts for one transaction. Unlike SET TRANSACTION, it raises no warning outside a transaction block.
const setIsolation = "set transaction_isolation = 'read committed';"

// A procedure cannot commit after another statement of its transaction. Muster's call tq.use_read_committed instead.
var callStatement = regexp.MustCompile(`^\s*(?i:call)\s`)

// A readCommittedStream sends setIsolation at the start of each transaction, in the same write as the first
// statement, and removes the response to it. Behind a transaction pooler nothing else sets the level of a
// single statement: PgBouncer refuses it as a startup parameter, and SET would apply to another client.
//
// It relies on pgx flushing whole messages, and reading ReadyForQuery before it starts the next transaction.
type readCommittedStream struct {
	reader *bufio.Reader
	writer io.Writer

	unreadSize int         // bytes of the current server message that Read has yet to return
	isIdle     atomic.Bool // the next write starts a transaction
	isInjected atomic.Bool // the response to setIsolation is outstanding
}

func newReadCommittedFrontend(reader io.Reader, writer io.Writer) *pgproto3.Frontend {
	stream := &readCommittedStream{reader: bufio.NewReader(reader), writer: writer}
	return pgproto3.NewFrontend(stream, stream)
}

func (s *readCommittedStream) Write(messages []byte) (int, error) {
	if !s.isIdle.Swap(false) {
		return s.writer.Write(messages)
	}
	output, err := prependSetIsolation(messages)
	if err != nil {
		return 0, err
	}
	s.isInjected.Store(len(output) > len(messages))
	writtenSize, err := s.writer.Write(output)
	return min(writtenSize, len(messages)), err
}

// prependSetIsolation returns messages unchanged unless they start with a statement other than CALL.
func prependSetIsolation(messages []byte) (output []byte, err error) {
	if len(messages) < headerSize {
		return messages, nil
	}
	body := messages[headerSize:]
	switch messages[0] {
	case messageQuery:
		if !callStatement.Match(body) {
			length := binary.BigEndian.Uint32(messages[1:]) + uint32(len(setIsolation))
			return slices.Concat(binary.BigEndian.AppendUint32([]byte{messageQuery}, length), []byte(setIsolation), body), nil
		}
	case messageParse:
		if _, statement, _ := bytes.Cut(body, []byte{0}); !callStatement.Match(statement) {
			for _, message := range []pgproto3.FrontendMessage{&pgproto3.Parse{Query: setIsolation}, &pgproto3.Bind{}, &pgproto3.Execute{}} {
				if output, err = message.Encode(output); err != nil {
					return nil, err
				}
			}
			return append(output, messages...), nil
		}
	}
	return messages, nil
}

func (s *readCommittedStream) Read(buffer []byte) (int, error) {
	for s.unreadSize == 0 {
		if err := s.inspectMessage(); err != nil {
			return 0, err
		}
	}
	readSize, err := s.reader.Read(buffer[:min(len(buffer), s.unreadSize)])
	s.unreadSize -= readSize
	return readSize, err
}

// inspectMessage discards the next server message or sets unreadSize to its size.
// It consumes nothing on an error, so a read can be repeated after a timeout.
func (s *readCommittedStream) inspectMessage() error {
	header, err := s.reader.Peek(headerSize)
	if err != nil {
		return err
	}
	messageType, size := header[0], 1+int(binary.BigEndian.Uint32(header[1:]))
	switch messageType {
	case messageParseComplete, messageBindComplete, messageCommandComplete:
		if s.isInjected.Load() {
			if _, err := s.reader.Peek(size); err != nil {
				return err
			}
			s.isInjected.Store(messageType != messageCommandComplete)
			_, err := s.reader.Discard(size)
			return err
		}
	case messageReadyForQuery:
		message, err := s.reader.Peek(headerSize + 1)
		if err != nil {
			return err
		}
		s.isInjected.Store(false) // After an error there is no response to remove.
		s.isIdle.Store(message[headerSize] == 'I')
	}
	s.unreadSize = size
	return nil
}
