package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/internal/httpapi"
)

func TestGather_ProcessDetail(t *testing.T) {
	c := newFixture(t)
	id := c.Call[httpapi.Started](http.StatusAccepted, "POST /v1/gathers", `{"rule": `+teaRule+`}`).ProcessID
	c.WaitForProcess(id)

	process := c.Call[httpapi.ProcessDetail](http.StatusOK, fmt.Sprint("GET /v1/processes/", id), "")
	assert.Equal(t, "COMPLETED", process.Status)
	assert.Equal(t, int64(3), *process.Size)
	require.Len(t, process.Tasks, process.TaskCount)
	for _, task := range process.Tasks {
		// The spans leave no gap, and add up to the times that the reports use.
		msByPhase := map[string]float64{}
		for i, span := range task.Spans {
			msByPhase[span.Phase] += span.ToMs - span.FromMs
			if i > 0 {
				assert.Equal(t, task.Spans[i-1].ToMs, span.FromMs, task.Name)
			}
		}
		expected := c.QueryValue[[]float64](`select array[date_part('epoch', parent_time), date_part('epoch', queue_time),
			date_part('epoch', run_time)] from tq.task_time where id = $1`, task.ID)
		assert.InDeltaSlice(t, expected, []float64{msByPhase["blocked"] / 1e3, msByPhase["queued"] / 1e3, msByPhase["running"] / 1e3}, 1e-5, task.Name)
	}

	listed := c.Call[httpapi.Items[httpapi.Process]](http.StatusOK, "GET /v1/processes?type=gather&status=COMPLETED", "").Items
	assert.Equal(t, []httpapi.Process{process.Process}, listed)
	assert.JSONEq(t, `{"items": []}`, c.Send(fmt.Sprint("GET /v1/processes?type=gather&before=", id), "").Body)
	assert.Equal(t, "there is no process 999999", c.Call[httpapi.Problem](http.StatusNotFound, "GET /v1/processes/999999", "").Detail)
}

func TestProcess_Cancel(t *testing.T) {
	c := newFixture(t)
	c.ExecSQL("select tq.set_queue('light', 0)")
	id := c.Call[httpapi.Started](http.StatusAccepted, "POST /v1/gathers", `{"rule": `+teaRule+`}`).ProcessID
	queues := c.Call[httpapi.Queues](http.StatusOK, "GET /v1/queues", "").Queues
	for _, queue := range queues {
		assert.Equal(t, queue.Name == "light", queue.Ready == 1, queue.Name)
	}
	assert.Contains(t, c.Send("GET /metrics", "").Body, `muster_queue_ready{queue="light"} 1`)

	cancel := fmt.Sprintf("POST /v1/processes/%d/cancel", id)
	assert.True(t, c.Call[httpapi.Cancellation](http.StatusOK, cancel, "").Cancelled)
	assert.False(t, c.Call[httpapi.Cancellation](http.StatusOK, cancel, "").Cancelled)
	assert.Equal(t, "CANCELLED", c.Call[httpapi.ProcessDetail](http.StatusOK, fmt.Sprint("GET /v1/processes/", id), "").Status)
}

func TestReports_RunAll(t *testing.T) {
	c := newFixture(t)
	c.Call[httpapi.Count](http.StatusOK, "POST /v1/count", `{"rule": `+teaRule+`}`)
	reports := c.Call[httpapi.Items[httpapi.Report]](http.StatusOK, "GET /v1/reports", "").Items
	require.NotEmpty(t, reports)
	for _, report := range reports {
		assert.NotEmpty(t, c.Call[httpapi.Table](http.StatusOK, "GET /v1/reports/"+report.Name+"?period=7+days", "").Columns)
	}
	assert.Equal(t, http.StatusNotFound, c.Send("GET /v1/reports/nothing", "").Status)
	assert.Equal(t, http.StatusUnprocessableEntity, c.Send("GET /v1/reports/tasks?period=lately", "").Status)
}

func TestMetrics_Series(t *testing.T) {
	c := newFixture(t)
	for range 3 {
		c.Call[httpapi.Count](http.StatusOK, "POST /v1/count", `{"rule": `+teaRule+`}`)
	}
	text := c.Send("GET /metrics", "").Body
	for _, line := range []string{
		`muster_attempt_seconds_count\{outcome="completed",type="audience.snapshot"\} 3`,
		`muster_recent_tasks\{served_by="cache",type="audience.evaluate"\} [12]`,
		`muster_recent_queue_seconds\{percentile="95",queue="light"\} [0-9]`,
		`muster_recent_execution_seconds\{percentile="50",queue="light"\} [0-9]`,
		`muster_queue_oldest_wait_seconds\{queue="heavy"\} 0`,
		`muster_http_request_seconds_count\{code="200",route="POST /v1/count"\} [23]`,
		`muster_index_memory_bytes [0-9]`,
		`muster_runners 1`,
	} {
		assert.Regexp(t, "(?m)^"+line, text)
	}
}
