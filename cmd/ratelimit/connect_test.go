package main

import (
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// silent returns a server that takes connections and never answers.
func silent(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestTheTimeoutHoldsOnEveryTopology(t *testing.T) {
	address, cluster := silent(t).Addr().String(), miniredis.RunT(t)
	cluster.Server().SetPreHook(func(_ *server.Peer, command string, _ ...string) bool { return command == "SCAN" })
	for name, flags := range map[string]string{
		"single":   address,
		"sentinel": address + "?master_name=main",
		"ring":     address + " --shard a=" + address,
		"cluster":  cluster.Addr(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := time.Now()
			expect(t, strings.Fields("list --timeout 100ms -p "+policyFile+" --redis "+flags), exitRedis)
			if took := time.Since(start); took > 4*time.Second { // go-redis by itself waits 5 s.
				t.Errorf("took %v", took)
			}
		})
	}
}

func TestAnInterruptEndsAWaitForRedis(t *testing.T) {
	const variable = "RATELIMIT_TEST_SILENT"
	if address := os.Getenv(variable); address != "" {
		os.Args = []string{"ratelimit", "list", "--timeout", "20s", "-p", policyFile, "--redis", address}
		main()
	}
	if signal.Ignored(os.Interrupt) {
		t.Skip("a background job ignores interrupts, and so would the command")
	}
	listener, cmd := silent(t), exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+listener.Addr().String())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_ = listener.SetDeadline(time.Now().Add(time.Minute))
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = conn.Read(make([]byte, 1))
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Skip(err)
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() == exitRedis {
		t.Error("the command waited out its timeout")
	}
}

func TestRedisFailuresHaveTheirOwnCodeAndHideThePassword(t *testing.T) {
	locked := miniredis.RunT(t)
	locked.RequireAuth("right")
	show := []string{"show", "login", "--ip", "203.0.113.7", "-p", policyFile, "--redis"}
	address := locked.Addr()
	expect(t, append(show, "redis://:right@"+address), exitOK)
	expect(t, append(show, "redis://:right@"+address, "--shard", "a="+address), exitOK)
	expect(t, append(show, "redis://:wrong@"+address), exitRedis, "WRONGPASS")
	expect(t, append(show, "redis://:pass word@"+address), exitUsage, "^ratelimit: --redis is not a URL\n$")
	expect(t, append(show, address, "--tls-ca", policyFile), exitUsage, "rediss://")
	expect(t, append(show, "rediss://"+address, "--tls-ca", policyFile), exitUsage, "no PEM")
	expect(t, append(show, address, "--prefix", "{a}"), exitUsage, "braces")
	locked.Close()
	expect(t, append(show, address), exitRedis, "refused")
}
