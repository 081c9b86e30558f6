// Who is signed in, and signing out.

import { warn } from "./alert.js";
import { request } from "./api.js";

export const READ_ONLY = document.body.classList.contains("read-only");

async function signOut() {
  try {
    await request("sign-out", "POST");
  } catch (error) {
    warn(`${error.message} You are still signed in.`);
    return;
  }
  sessionStorage.clear(); // the next person to sign in should not find this one's form
  location.reload();
}

export function startSession() {
  document.getElementById("sign-out")?.addEventListener("click", signOut);
}
