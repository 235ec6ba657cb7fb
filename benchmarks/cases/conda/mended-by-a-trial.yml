# smoke: import flask; flask.Flask("app").test_client().get("/")
# error: ImportError: cannot import name 'url_quote' from 'werkzeug.urls'
# trial: moved: werkzeug 2.3.8
channels: [conda-forge]
dependencies: [python=3.11, flask=2.1]
