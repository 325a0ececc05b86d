"""Runs Slack's SDK against the stand-in for Slack. Arguments: its address, the two tokens and a person's id."""

import json
import sys
from queue import Queue
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.models import blocks
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from harness import ask_test_to, begin


def check_web_api(web: WebClient, chat: str) -> None:
    def post(number: int) -> str:
        metadata = {"event_type": "post", "event_payload": {"number": number}}
        return str(web.chat_postMessage(channel=chat, text="text", metadata=metadata)["ts"])

    first, second, third, *_ = [post(number) for number in range(7)]
    web.chat_update(channel=chat, ts=second, text="edited")
    web.reactions_add(channel=chat, timestamp=second, name="eyes")
    web.chat_delete(channel=chat, ts=third)
    pages = web.conversations_history(channel=chat, oldest=first, include_all_metadata=True)
    history = [message for page in pages for message in page["messages"]]
    assert [message["metadata"]["event_payload"]["number"] for message in history] == [6, 5, 4, 3, 1]
    assert history[-1]["text"] == "edited"
    web.files_upload_v2(channel=chat, thread_ts=first, filename="a.txt", content="abc")
    assert web.conversations_replies(channel=chat, ts=first)["messages"][1]["files"][0]["size"] == 3
    try:
        WebClient("xoxb-wrong", base_url=web.base_url).auth_test()
    except SlackApiError as refusal:
        assert refusal.response["error"] == "invalid_auth"
    else:
        raise AssertionError("a wrong token was taken")


def check_socket(web: WebClient, app_token: str, chat: str) -> None:
    greetings: Queue[None] = Queue()
    payloads: Queue[dict[str, Any]] = Queue()

    def on_frame(frame: str) -> None:
        if json.loads(frame)["type"] == "hello":
            greetings.put(None)

    def on_request(client: BaseSocketModeClient, request: SocketModeRequest) -> None:
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        payloads.put(request.payload)

    bold = blocks.RichTextElementParts.Text(text="Ready?", style=blocks.RichTextElementParts.TextStyle(bold=True))
    question = blocks.RichTextBlock(elements=[blocks.RichTextSectionElement(elements=[bold])])
    buttons = blocks.ActionsBlock(elements=[blocks.ButtonElement(text="Go", action_id="go", value="go")])
    web.chat_postMessage(channel=chat, text="Ready?", blocks=[question, buttons])

    socket = SocketModeClient(app_token, web_client=web, on_message_listeners=[on_frame])
    socket.socket_mode_request_listeners.append(on_request)
    socket.connect()
    greetings.get()
    ask_test_to("press")
    assert payloads.get()["actions"][0]["value"] == "go"
    ask_test_to("ask for a new socket")
    greetings.get()
    ask_test_to("write")
    assert payloads.get()["event"]["text"] == "hello"
    socket.close()


def main(url: str, bot_token: str, app_token: str, person: str) -> None:
    web = WebClient(bot_token, base_url=f"{url}/api/")
    assert web.auth_test()["user_id"] == "U0BOT"
    chat = web.conversations_open(users=person)["channel"]["id"]
    check_web_api(web, chat)
    check_socket(web, app_token, chat)


if __name__ == "__main__":
    main(begin(), *sys.argv[2:])
