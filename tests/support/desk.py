# forward
from support.built_project import BuiltProject


class Desk(BuiltProject):
    fate = BuiltProject.outcome
