"""Runs discord.py against the stand-in for Discord. Arguments: its address, the token and a person's id."""

import asyncio
import contextlib
import io
import sys

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from harness import ask_test_to, begin


async def check_sending(chat: discord.DMChannel) -> None:
    sent = await chat.send("once", nonce="1", suppress_embeds=True, silent=True)
    assert (await chat.send("once", nonce="1")).id == sent.id
    assert (await sent.edit(content="edited")).content == "edited"
    await sent.add_reaction("👀")
    await sent.delete()
    with_file = await chat.send(file=discord.File(io.BytesIO(b"abc"), "a.txt"))
    assert await with_file.attachments[0].read() == b"abc"
    try:
        await chat.send("a" * 2001)
    except discord.HTTPException as refusal:
        assert refusal.code == 50035
    else:
        raise AssertionError("a message of 2,001 characters was taken")


async def check_resuming(client: discord.Client) -> None:
    missed = client.wait_for("message", check=lambda message: not message.author.bot)
    resumed = client.wait_for("resumed")
    ask_test_to("break the socket, and write")
    assert (await missed).content == "meanwhile"
    await resumed


async def check_button(client: discord.Client, chat: discord.DMChannel) -> None:
    view = discord.ui.View().add_item(discord.ui.Button(label="Go", custom_id="go"))
    await chat.send("Ready?", view=view)
    while True:
        pressed = client.wait_for("interaction")
        ask_test_to("press")
        interaction = await pressed
        assert interaction.data is not None and interaction.data.get("custom_id") == "go"
        # A busy machine may miss the three seconds that an interaction lasts.
        with contextlib.suppress(discord.NotFound):
            await interaction.response.defer()
            return


async def main(url: str, token: str, person: int) -> None:
    Route.BASE = f"{url}/api/v10"
    DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(url).with_scheme("ws")
    intents = discord.Intents(dm_messages=True, guilds=True)
    async with discord.Client(intents=intents, guild_ready_timeout=0.1) as client:
        await client.login(token)
        connection = asyncio.create_task(client.connect())
        await client.wait_until_ready()
        chat = await client.create_dm(discord.Object(person))
        history = [message.content async for message in chat.history(limit=None, oldest_first=True)]
        assert history == [str(number) for number in range(120)]
        await check_sending(chat)
        await check_resuming(client)
        await check_button(client, chat)
    await connection


if __name__ == "__main__":
    asyncio.run(main(begin(), sys.argv[2], int(sys.argv[3])))
