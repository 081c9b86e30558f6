// Requests to the server. In a report, the answers come from the file itself.

import { REPORT, embedded } from "./report.js";

const PAGE_HEADER = "X-Actune-Page";
const AWAY = "The server is not answering.";

export class Refusal extends Error {
  constructor(message, status = 0, errors = []) {
    super(message);
    this.status = status;
    this.errors = errors;
  }
}

function outcome(status, answer) {
  if (status === 401) location.reload(); // to the sign-in page, at the same address
  if (status >= 400) throw new Refusal(answer.detail, status, answer.errors);
  return answer;
}

function contentOf(response) {
  if (response.status === 204) return null;
  return response.ok && response.headers.get("Content-Type").startsWith("text/") ? response.text() : response.json();
}

// A body that is text is sent as it is, and any other as JSON.
export async function request(url, method = "GET", body = undefined, headers = {}) {
  const options = {
    method,
    body: typeof body === "string" ? body : JSON.stringify(body),
    headers: { [PAGE_HEADER]: "1", ...headers },
  };
  let response;
  let answer;
  try {
    response = await fetch(url, options);
    answer = await contentOf(response);
  } catch {
    throw new Refusal(AWAY);
  }
  return outcome(response.status, answer);
}

// Unlike fetch, XMLHttpRequest tells how much has been sent. `signal` cancels it, and the answer is then null.
export async function sendFile(path, file, onprogress, signal) {
  const sending = new XMLHttpRequest();
  sending.open("PUT", `api/v1/${path}`);
  sending.setRequestHeader(PAGE_HEADER, "1");
  sending.setRequestHeader("Content-Type", "application/octet-stream");
  sending.responseType = "json";
  sending.upload.onprogress = ({ loaded }) => onprogress(loaded);
  signal.onabort = () => sending.abort();
  await new Promise((resolve) => {
    sending.onloadend = resolve;
    sending.send(file);
  });
  if (signal.aborted) return null;
  if (!sending.status) throw new Refusal("The upload was cut off. Nothing of it was kept.");
  if (!sending.response) throw new Refusal(`A proxy refused the upload, with status ${sending.status}.`);
  return outcome(sending.status, sending.response);
}

export async function api(path, ...rest) {
  if (!REPORT) return request(`api/v1/${path}`, ...rest);
  const answer = embedded(path);
  if (!answer) throw new Refusal("That is not in this report.", 404);
  return answer;
}
