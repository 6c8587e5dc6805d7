"""A small Django project with a model, whose script and settings lie outside its tests."""

MODELS = """from django.db import models
class Item(models.Model):
    price = models.IntegerField()
    def double(self):
        return self.price {} 2
"""
SETTINGS = """INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
"""
FILES = {
    "manage.py": """import os
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
execute_from_command_line()
""",
    "config/__init__.py": "",
    "config/settings.py": SETTINGS,
    "shop/__init__.py": "",
    "shop/models.py": MODELS.format("+"),
    "tests/__init__.py": "",
}
FIX = {"shop/models.py": MODELS.format("*")}
CASE = """from django.test import TestCase
from shop.models import Item
class Double(TestCase):
    def test_{}(self):
        Item.objects.create(price={})
        self.assertEqual(Item.objects.get().double(), {})
"""
RECIPE = {
    "test_runner": "django",
    "test_command": "python manage.py test --parallel 2 --failfast",
    "packages": ["django"],
}
