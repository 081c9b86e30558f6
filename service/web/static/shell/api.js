// Requests to the server. In a report, the answers come from the file itself.

import { REPORT, embedded } from "./report.js";

export class Refusal extends Error {
  constructor(message, status = 0, errors = []) {
    super(message);
    this.status = status;
    this.errors = errors;
  }
}

// A body that is text is sent as it is, and any other as JSON.
export async function request(url, method = "GET", body = undefined, headers = {}) {
  const options = {
    method,
    body: typeof body === "string" ? body : JSON.stringify(body),
    headers: { "X-Actune-Page": "1", ...headers },
  };
  let response;
  let answer;
  try {
    response = await fetch(url, options);
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal("The server is not answering.");
  }
  if (response.status === 401) location.reload(); // to the sign-in page, at the same address
  if (!response.ok) throw new Refusal(answer.detail, response.status, answer.errors);
  return answer;
}

export async function api(path, ...rest) {
  if (!REPORT) return request(`api/v1/${path}`, ...rest);
  const answer = embedded(path);
  if (!answer) throw new Refusal("That is not in this report.", 404);
  return answer;
}
