"""A local stand-in for GitHub Enterprise Server, shared by the demo, the tests and the benchmarks."""

from ghapp.demo.standin.deliveries import Delivery
from ghapp.demo.standin.gitstore import Conflict, Symlink
from ghapp.demo.standin.hub import StandIn
from ghapp.demo.standin.issue import Issue
from ghapp.demo.standin.pull import Pull
from ghapp.demo.standin.records import CheckRun, Comment, Exchange, Review
from ghapp.demo.standin.repository import Repository

__all__ = [
    "CheckRun",
    "Comment",
    "Conflict",
    "Delivery",
    "Exchange",
    "Issue",
    "Pull",
    "Repository",
    "Review",
    "StandIn",
    "Symlink",
]
