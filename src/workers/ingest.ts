import { workerData } from "piscina";
import type { WorkerSetup } from "../shared/tasks/messages.js";
import { createTaskRunner } from "../shared/tasks/runner.js";

export default createTaskRunner(workerData as WorkerSetup);
