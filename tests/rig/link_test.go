package rig_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

func TestLink(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
		}
	}()
	link, err := rig.NewLink(echo.Addr().String())
	require.NoError(t, err)
	defer link.Close()
	conn, err := net.Dial("tcp", link.Address())
	require.NoError(t, err)
	defer conn.Close()
	send := func() {
		_, err := conn.Write([]byte("x"))
		require.NoError(t, err)
	}
	receive := func(patience time.Duration) error {
		_ = conn.SetReadDeadline(time.Now().Add(patience))
		_, err := conn.Read(make([]byte, 1))
		return err
	}

	link.Set(rig.Condition{Silent: true})
	send()
	require.ErrorIs(t, receive(50*time.Millisecond), os.ErrDeadlineExceeded)
	link.Set(rig.Condition{})
	require.NoError(t, receive(rig.Patience), "what was held back arrives late")

	link.Set(rig.Condition{Delay: 20 * time.Millisecond})
	began := time.Now()
	send()
	require.NoError(t, receive(rig.Patience))
	require.GreaterOrEqual(t, time.Since(began), 40*time.Millisecond)

	link.Set(rig.Condition{Broken: true})
	require.ErrorIs(t, receive(rig.Patience), io.EOF)
}
