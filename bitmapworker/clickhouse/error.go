package clickhouse

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

// ErrConnect wraps the error of a query that was never sent.
var ErrConnect = errors.New("connect to ClickHouse")

// Error is an exception that ClickHouse sent in reply to a query, through either driver.
type Error struct{ *ch.Exception }

func (e *Error) Error() string { return "ClickHouse: " + getExceptionMessage(e.Exception) }

func getExceptionMessage(exception *ch.Exception) string {
	return strings.TrimPrefix(exception.Message, "DB::Exception: ")
}

// convertError returns either driver's exception as an [Error]. An exception while connecting stays an [ErrConnect],
// because callers attribute an Error to their query or table.
func convertError(err error) error {
	if err == nil || errors.Is(err, ErrConnect) {
		return err
	}
	if exception, ok := ch.AsException(err); ok {
		return &Error{exception}
	}
	if e, ok := errors.AsType[*clickhousego.Exception](err); ok {
		return &Error{&ch.Exception{Code: proto.Error(e.Code), Name: e.Name, Message: e.Message, Stack: e.StackTrace}}
	}
	if _, isNetwork := errors.AsType[*net.OpError](err); isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("lost the connection to ClickHouse: %w", err)
	}
	return err
}

// IsMisconfigured reports whether err comes from a reachable server whose version
// or settings Muster cannot work with, so that a retry would fail too.
func IsMisconfigured(err error) bool {
	_, isSetting := errors.AsType[*SettingError](err)
	exception, _ := ch.AsException(err)
	return isSetting || errors.Is(err, ErrUnsupportedVersion) || exception.IsCode(errSettingConstraintViolation, proto.ErrReadonly)
}

// These codes are missing from ch-go's list.
const (
	errSettingConstraintViolation proto.Error = 452
	errUnknownQueryParameter      proto.Error = 456
	errAccessDenied               proto.Error = 497
)

// Permanent reports whether the same query would fail again.
func (e *Error) Permanent() bool {
	return e.IsCode(proto.ErrUnknownDatabase, proto.ErrUnknownTable, proto.ErrUnknownIdentifier,
		proto.ErrUnknownFunction, proto.ErrSyntaxError, proto.ErrIllegalTypeOfArgument, proto.ErrTypeMismatch,
		proto.ErrNoCommonType, proto.ErrFunctionThrowIfValueIsNonZero, errAccessDenied)
}

// IsCorruption reports whether a corrupt part may have caused the error. It includes UNFINISHED, which is the code of
// every failed mutation.
func (e *Error) IsCorruption() bool {
	return e.IsCode(proto.ErrChecksumDoesntMatch, proto.ErrCorruptedData, proto.ErrCannotReadAllData, proto.ErrAttemptToReadAfterEOF,
		proto.ErrUnknownCodec, proto.ErrUnknownCompressionMethod, proto.ErrCannotDecompress, proto.ErrTooLargeSizeCompressed,
		proto.ErrFileDoesntExist, proto.ErrUnfinished)
}
